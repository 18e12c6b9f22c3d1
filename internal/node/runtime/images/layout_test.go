package images

import (
	"archive/tar"
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestScanExpectsWhatContainerdImports(t *testing.T) {
	const manifestType, indexType = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	entry := func(mediaType, blob string, more ...string) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":"sha256:%s"%s}`, mediaType, blob, strings.Join(more, ""))
	}
	named := func(name string) string { return fmt.Sprintf(`,"annotations":{"io.containerd.image.name":%q}`, name) }
	on := func(os, arch, variant string) string {
		return fmt.Sprintf(`,"platform":{"os":%q,"architecture":%q,"variant":%q}`, os, arch, variant)
	}
	list := func(entries ...string) string { return `{"manifests":[` + strings.Join(entries, ",") + `]}` }
	image := func(id string) string {
		return `{"config":` + entry("application/vnd.oci.image.config.v1+json", id) + `}`
	}
	right, nested := entry(manifestType, "right", named("app:1")), entry(indexType, "nested", named("app:1"))
	const found, docker = "app:1 sha256:r", `[{"Config":"config","RepoTags":["docker:1"]}]`
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"the layout before manifest.json": {map[string]string{"index.json": list(right), "manifest.json": docker}, found},
		"no layout without its marker":    {map[string]string{"index.json": list(right), "manifest.json": docker, "oci-layout": ""}, "docker:1 sha256:44136"},
		"what is no image": {map[string]string{"index.json": list(
			entry("text/plain", "absent"), entry(manifestType, "chart"), entry(manifestType, "wrong", on("unknown", "unknown", "")), right,
		)}, found},
		"containerd's name needs no tag": {map[string]string{"index.json": list(entry(manifestType, "right", named("app")))}, "app sha256:r"},
		"a stated platform before none": {map[string]string{"index.json": list(nested), "blobs/sha256/nested": list(
			entry(manifestType, "wrong"), entry(manifestType, "right", on("linux", "amd64", "")),
		)}, found},
		"the variant that every machine runs": {map[string]string{"index.json": list(nested), "blobs/sha256/nested": list(
			entry(manifestType, "wrong", on("linux", "amd64", "v3")), entry(manifestType, "right", on("linux", "amd64", "v1")),
		)}, found},
		"one name for two images": {
			map[string]string{"index.json": list(right, entry(manifestType, "wrong", named("docker.io/library/app:1")))}, "it names two images docker.io/library/app:1",
		},
	} {
		files := fstest.MapFS{}
		for _, set := range []map[string]string{{
			"oci-layout": `{"imageLayoutVersion":"1.0.0"}`, "config": "{}", "blobs/sha256/right": image("r"), "blobs/sha256/wrong": image("w"),
			"blobs/sha256/chart": `{"config":` + entry("application/vnd.example.chart", "c") + `}`,
		}, test.files} {
			for path, text := range set {
				if files[path] = (&fstest.MapFile{Data: []byte(text)}); text == "" {
					delete(files, path)
				}
			}
		}
		var plain bytes.Buffer
		writer := tar.NewWriter(&plain)
		value(0, writer.AddFS(files))
		value(0, writer.Close())
		images, err := scan(&plain, "amd64")
		got := fmt.Sprint(err)
		if len(images) == 1 {
			got = images[0].Name + " " + images[0].ID
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %s, %+v", name, got, images)
		}
	}
}
