package site

import (
	"archive/tar"
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/testkit/runningnode"
)

func archive(t *testing.T, tag string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for name, text := range map[string]string{
		"config.json":   fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"type":"layers"}}`, runtime.GOARCH),
		"manifest.json": fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q]}]`, tag),
	} {
		if err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, text)
	}
	w.Close()
	return out.String()
}

func TestABadFileIsNamedAndStopsNothingElse(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	want := func(wanted ...string) {
		t.Helper()
		if err := Sync(t.Context(), n.Machine); err != nil {
			t.Fatal(err)
		}
		files, _ := Read(n.Machine)
		if !slices.EqualFunc(files, wanted, func(f File, part string) bool {
			return strings.Contains(fmt.Sprint(f.Path, " ", f.Done, " ", f.Problem), part)
		}) {
			t.Fatalf("want %q, got %+v", wanted, files)
		}
	}
	n.Write(AddonDir+"/a.yaml", "apiVersion: extensions/v1beta1")
	n.Write(AddonDir+"/b.YML", "kind: Namespace")
	n.Write(AddonDir+"/b.YML~", "an editor's")
	n.Write(AddonDir+"/c.helm", "")
	n.Write(ImageDir+"/a.tar", "no archive")
	n.Write(ImageDir+"/b.tar", archive(t, "example.test/app:1"))
	want("a.yaml false", "b.YML false", "c.helm false", "a.tar false", "b.tar false")
	all := []string{"a.yaml false no matches for kind", "b.YML true", "c.helm false it is not a .yaml", "a.tar false /", "b.tar true"}
	want(all...)
	if !slices.Contains(n.Pinned(), "example.test/app:1") {
		t.Error(n.Pinned())
	}
	calls := len(n.Changes)
	n.Pass(time.Hour)
	if want(all...); len(n.Changes) != calls {
		t.Errorf("with nothing changed: %q", n.Changes[calls:])
	}

	n.Write(AddonDir+"/a.yaml", "kind: Mended")
	n.Delete(AddonDir + "/c.helm")
	n.Delete(ImageDir)
	want("a.yaml false", "b.YML true")
	want("a.yaml true", "b.YML true")
}
