package chartimages

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/releaseinfo"
)

var digest = "sha256:" + strings.Repeat("ab", 32)

// findCases give each name, after "!" if it is required and before " always" if it is always pulled.
var findCases = map[string]struct{ manifest, want string }{
	"every kind of container": {`
kind: CronJob
spec: {jobTemplate: {spec: {template: {spec: {
  containers: [{image: "a:1"}, {name: patched}], initContainers: [{image: "example.com/b:1@` + digest + `"}],
  ephemeralContainers: [{image: c}], volumes: [{name: other}, {image: {reference: "org/d:2", pullPolicy: Always}}]}}}}}`,
		"!docker.io/library/a:1, !docker.io/library/c:latest always, !example.com/b@" + digest + ", !docker.io/org/d:2 always"},
	"pull policies": {`{kind: Pod, spec: {containers: [{image: "a:latest"}, {image: "b:latest", imagePullPolicy: IfNotPresent}, {image: "c@` + digest + `"}]}}`,
		"!docker.io/library/a:latest always, !docker.io/library/b:latest, !docker.io/library/c@" + digest},
	"an invalid name":  {`{kind: Pod, spec: {containers: [{image: "/app:"}]}}`, "!"},
	"a hook":           {`{kind: Pod, metadata: {annotations: {helm.sh/hook: "test, pre-upgrade"}}, spec: {containers: [{image: "a:1"}]}}`, "!docker.io/library/a:1"},
	"a test":           {`{kind: Pod, metadata: {annotations: {helm.sh/hook: test}}, spec: {containers: [{image: "a:1"}]}}`, "docker.io/library/a:1"},
	"a list, and CRLF": {"---\r\n# nothing\r\n---\r\nkind: List\r\nitems:\r\n- {kind: Pod, spec: {containers: [{image: 'a:1'}]}}\r\n", "!docker.io/library/a:1"},
	"arguments and variables": {`
kind: Pod
spec:
  containers:
  - args: [--solver-image=example.com/solver:7, --helper-image, "busybox:musl", --sidecar=org/proxy:v1.2, "--images=a:1,b:2"]
    command: [sh, -c, "run example.com/job:1f3a; wait"]
    env: [{name: RELATED_IMAGE_DB, value: "postgres:17"}]`,
		"example.com/solver:7, docker.io/library/busybox:musl, docker.io/org/proxy:v1.2, docker.io/library/a:1, docker.io/library/b:2, " +
			"example.com/job:1f3a, docker.io/library/postgres:17"},
	"custom resources": {`
kind: Database
spec:
  a: {image: example.com/a, version: v3}
  b: {image: {registry: example.com, repository: org/b, tag: "4"}}
  c: {imageName: "example.com/c:17"}
  d: {image: "example.com/d:v1", version: v2, imagePullPolicy: Always}
  e: {podTemplate: {containers: [{image: "e:1"}]}}`,
		"example.com/a:v3, example.com/org/b:4, example.com/c:17, example.com/d:v1 always, !docker.io/library/e:1"},
	"files in a ConfigMap": {`
kind: ConfigMap
data:
  a.yaml: |
    spec:
      containers:
      - {image: busybox, imagePullPolicy: IfNotPresent}
  b.json: '{"workerImage": "org/worker:7"}'
  c.toml: |
    # image = "org/commented:1.0"
    image = "org/runner:8"
  d.yaml: |
    sidecar:
      image: org/injected:1.2 {{ not YAML }
`, "docker.io/library/busybox:latest, docker.io/org/worker:7, docker.io/org/runner:8, docker.io/org/injected:1.2"},
	"a CRD's defaults, and not its prose": {`
kind: CustomResourceDefinition
spec: {properties: {image: {default: "org/a:1", description: "such as example.com/b:v1.0"}}}`, "docker.io/org/a:1"},
	"a Secret": {`{kind: Secret, stringData: {image: "example.com/a:v1.0"}}`, ""},
	"what is no image": {`
apiVersion: networking.k8s.io/v1
kind: ConfigMap
metadata: {labels: {app.kubernetes.io/name: shop}}
data:
  addresses: redis:6379 db.example.com:5432 10.0.0.1:80 kube-system/dns:53 https://example.com/a:v1.0 12:30 bind:0.0.0.0
  image: image/png
  logoImage: static/logo.png
  imagePullSecret: ns/name
  imageRegistry: example.com/org
  role: system:auth-delegator
  login: admin:hunter2
  digest: ` + digest, ""},
}

func TestFind(t *testing.T) {
	for name, c := range findCases {
		uses, err := Find([]byte(c.manifest))
		var got []string
		for _, use := range uses {
			got = append(got, map[bool]string{true: "!"}[use.Required]+use.Name+map[bool]string{true: " always"}[use.AlwaysPulled])
		}
		if diff := cmp.Diff(c.want, strings.Join(got, ", ")); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestFindRefusesWhatItCannotSearch(t *testing.T) {
	for manifest, want := range map[string]string{
		"kind: Pod\n---\n- a list\n":                               "document 2",
		strings.Repeat("{a: ", 70) + "b" + strings.Repeat("}", 70): "more than 64 levels",
	} {
		if _, err := Find([]byte(manifest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMissing(t *testing.T) {
	uses, err := Find([]byte(`{kind: Pod, metadata: {name: p}, spec: {containers: [
  {image: "own:1"}, {image: "example.com/a:other@` + digest + `"}, {image: auto}, {image: "example.com/a:2", args: ["org/guess:v1.0"]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	platform := &releaseinfo.Platform{
		Images:      []releaseinfo.Image{{Tags: []string{"docker.io/library/own:1"}}},
		ExtraImages: []releaseinfo.Image{{Tags: []string{"example.com/a:1"}, ByDigest: []string{"example.com/a@" + digest}}},
	}
	got := Missing(uses, releaseinfo.Chart{SkippedImages: []string{"docker.io/library/auto:latest"}}, platform)
	if diff := cmp.Diff([]Use{{Written: "example.com/a:2", Name: "example.com/a:2", Required: true, Object: "Pod p"}}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzFind(f *testing.F) {
	for _, c := range findCases {
		f.Add([]byte(c.manifest))
	}
	f.Fuzz(func(t *testing.T, manifest []byte) {
		uses, _ := Find(manifest)
		for _, use := range uses {
			if use.Name != Normalize(use.Written) {
				t.Errorf("%q has the name %q", use.Written, use.Name)
			}
		}
	})
}
