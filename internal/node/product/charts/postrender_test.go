package charts

import (
	"math/rand/v2"
	"strings"
	"testing"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/releaseinfo"
)

func postRender(t *testing.T, imageID, manifest string) string {
	t.Helper()
	release := &releaseinfo.Release{
		Charts:    []releaseinfo.Chart{{Name: "shop", SkippedImages: []string{"example.com/online:1"}}},
		Platforms: []releaseinfo.Platform{{ExtraImages: []releaseinfo.Image{{Tags: []string{"docker.io/library/web:latest"}, ID: imageID}}}},
	}
	var out strings.Builder
	if err := PostRender(release, "shop", strings.NewReader(manifest), &out); err != nil || strings.TrimSpace(out.String()) == "" {
		t.Fatalf("got %q, %v", &out, err)
	}
	return asJSON(t, out.String())
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPostRender(t *testing.T) {
	for _, pair := range [][2]string{
		{"", ""},
		{"{kind: PersistentVolumeClaim, metadata: {annotations: null}}", "{kind: PersistentVolumeClaim, metadata: {annotations: {helm.sh/resource-policy: keep}}}"},
		{
			"{kind: Namespace, metadata: {annotations: {helm.sh/hook: pre-upgrade}}}",
			"{kind: Namespace, metadata: {annotations: {helm.sh/hook: pre-upgrade, helm.sh/resource-policy: keep, helm.sh/hook-delete-policy: never}}}",
		},
		{
			"{kind: Job, metadata: {annotations: {helm.sh/hook: pre-upgrade}}}",
			"{kind: Job, metadata: {annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-output-log-policy: hook-failed}}}",
		},
		{
			"{kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}}",
			"{kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}}}",
		},
		{
			`{kind: Pod, spec: {initContainers: [{image: web}, {image: "web:1"}, {image: "a:1", imagePullPolicy: Never}],
			  containers: [{image: "a:1", imagePullPolicy: Always}, {image: "example.com/online:1", imagePullPolicy: Always}],
			  volumes: [{image: {reference: "data:latest"}}]}}`,
			`{kind: Pod, spec: {initContainers: [{image: web, imagePullPolicy: IfNotPresent}, {image: "web:1"}, {image: "a:1", imagePullPolicy: Never}],
			  containers: [{image: "a:1", imagePullPolicy: IfNotPresent}, {image: "example.com/online:1", imagePullPolicy: Always}],
			  volumes: [{image: {reference: "data:latest", pullPolicy: IfNotPresent}}]}}`,
		},
		{
			"{kind: Database, spec: {image: web, backup: {image: web, imagePullPolicy: Always}}}",
			"{kind: Database, spec: {image: web, backup: {image: web, imagePullPolicy: IfNotPresent}}}",
		},
		{
			"kind: ConfigMap\ndata:\n  a: 'yes'\n  b: \"0777\"\n  c: |\n    two\n     lines\nmode: 0644\nflag: on\n",
			`{kind: ConfigMap, data: {a: "yes", b: "0777", c: "two\n lines\n"}, mode: 420, flag: true}`,
		},
	} {
		if got, want := postRender(t, "1", pair[0]), asJSON(t, pair[1]); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	const deployment = "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: [{image: web}]}}}}"
	if postRender(t, "1", deployment) == postRender(t, "2", deployment) {
		t.Error("another image under the same name would leave the pods as they are")
	}
}

// awkwardObject returns an object with a block scalar somewhere in maps and lists.
func awkwardObject(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text, indent := "kind: Thing\nspec:", ""
	for range random.IntN(5) {
		indent += "  "
		text += "\n" + indent + pick("key:", "-")
	}
	text += " " + pick("|", ">") + "2" + pick("", "-", "+") + "\n"
	for range 1 + random.IntN(5) {
		text += indent + "  " + pick("", "", " ", "  ", "\t") + pick("", "", `curl \`, "--flag", "a: b # c", "yes", "end ", "ø\tø", strings.Repeat("long ", 30)+"line") + "\n"
	}
	return text
}

func TestPostRenderKeepsEveryString(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		object := awkwardObject(random)
		var out, again strings.Builder
		release := &releaseinfo.Release{Charts: []releaseinfo.Chart{{Name: "shop"}}}
		if err := PostRender(release, "shop", strings.NewReader(object), &out); err != nil {
			t.Fatalf("%q: %v", object, err)
		}
		// Helm reads the output and writes it once more, in this way.
		var document yamlnode.Node
		err := yamlnode.Unmarshal([]byte(out.String()), &document)
		if err == nil {
			encoder := yamlnode.NewEncoder(&again)
			encoder.SetIndent(2)
			encoder.CompactSeqIndent()
			err = encoder.Encode(&document)
		}
		for _, text := range []string{out.String(), again.String()} {
			got, _ := yaml.YAMLToJSON([]byte(text))
			if want := asJSON(t, object); string(got) != want {
				t.Fatalf("%q became %q: got %s, %v; want %s", object, text, got, err, want)
			}
		}
	}
}
