package release_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/tools/verify"
	"hyperpack/release"
)

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {a: %q}\n", name, data)
}

func TestAnAddonOfTheStatedSizeReachesANode(t *testing.T) {
	t.Parallel()
	var text string
	for _, name := range []string{"a", "b", "c", "d"} {
		text += configMap(name, strings.Repeat("a,b,", 250_000))
	}
	text += strings.Repeat("#", manifest.MaxAddonSize-len(text))
	p := releasetest.New(t, "")
	p.WriteFile("big.yaml", []byte(text))
	p.SetSpec("addons: {big: big.yaml}")
	// verify opens the bundle's release.json as a node does.
	report, err := verify.Release(t.Context(), verify.Options{Dir: p.Build("config", "bundle"), ScratchDir: t.TempDir(), Progress: progress.Silent{}})
	must(t, err)
	wantEqual(t, "verify's problems", report.Problems, []verify.Problem{})

	p.WriteFile("big.yaml", []byte(text+"#"))
	_, err = p.Try("config")
	wantError(t, err, "big.yaml", "limit of 4 MiB")
}

func TestAddonsThatNoClusterWouldTakeAreRefused(t *testing.T) {
	t.Parallel()
	object := func(version, kind string) string {
		return "apiVersion: " + version + "\nkind: " + kind + "\nmetadata: {name: old}\n"
	}
	p := releasetest.New(t, "")
	p.WriteFile("a.yaml", nil)
	p.SetSpec("addons: {a: a.yaml}")
	for text, want := range map[string][]string{
		object("extensions/v1beta1", "DaemonSet"):                                              {"add-on a: DaemonSet old", "since 1.16", "apps/v1"},
		object("policy/v1beta1", "PodSecurityPolicy"):                                          {"Pod Security admission"},
		"kind: List\nitems: [{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}}]": {"batch/v1,"},
		configMap("big", strings.Repeat("a", 1<<20+1)):                                         {"ConfigMap big", "allows 1 MiB"},
		object("example.com/v1", "Thing") + "text: " + strings.Repeat("a", 3<<19):              {"Thing old", "1.5 MiB"},
		object("v1", "Namespace") + "#" + strings.Repeat("<", 3<<20):                           {"together", "15 MiB"},
	} {
		p.WriteFile("a.yaml", []byte(text))
		_, err := p.Try("config")
		wantError(t, err, want...)
	}
}

func TestAnEmptyCacheDirIsRefused(t *testing.T) {
	p, working := releasetest.New(t, ""), t.TempDir()
	t.Chdir(working)
	p.Options.CacheDir = ""
	_, err := p.Try()
	wantError(t, err, "CacheDir")
	_, err = release.Lock(t.Context(), p.Options.Inputs, false)
	wantError(t, err, "CacheDir")
	left, err := os.ReadDir(working)
	must(t, err)
	wantEqual(t, "files in the working folder", len(left), 0)
}

// notes keeps what a build tells its user.
type notes struct {
	progress.Silent
	text strings.Builder
}

func (n *notes) Notef(format string, args ...any) { fmt.Fprintf(&n.text, format+"\n", args...) }

func TestHelmsHooksAreRefused(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	p.WriteFile("a.yaml", []byte(`{apiVersion: batch/v1, kind: Job, metadata: {name: wipe, annotations: {helm.sh/hook: pre-delete}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: probe, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: a, image: b}]}}`))
	p.SetSpec("addons: {a: a.yaml}")
	_, err := p.Try("config")
	wantError(t, err, `Job wipe: it is the Helm hook "pre-delete"`, `Pod probe: it is the Helm hook "test"`, "--no-hooks")
}

func TestTheBuildWarnsOfAnAddonsSecretsAndImages(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch})
	must(t, err)
	must(t, tarball.WriteToFile(p.Path("shop.tar"), name.MustParseReference("shop:1"), img))
	uses := func(container string) string {
		return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [" + container + "]}}}}"
	}
	for text, want := range map[string]string{
		uses("{image: 'shop:1'}"):                          "",
		uses("{image: 'docker.io/library/shop:1'}"):        "",
		uses("{image: 'shop:2'}"):                          "Deployment web uses the image shop:2, which the release does not carry",
		uses("{image: 'shop:1', imagePullPolicy: Always}"): "set imagePullPolicy",
		uses("{image: 'acme/job'}"):                        "set imagePullPolicy",

		"{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: tangerine}}": "add-on a has the Secret db",
		"{apiVersion: v1, kind: Secret, metadata: {name: filled-in-later}}":                       "",
	} {
		said := &notes{}
		p.Options.Progress = said
		p.WriteFile("a.yaml", []byte(text))
		p.SetSpec("addons: {a: a.yaml}\nextraImages:\n- {from: 'docker-archive:shop.tar', name: 'docker.io/library/shop:1'}\n" +
			"- {from: 'docker-archive:shop.tar', name: 'docker.io/acme/job:latest'}")
		p.Build("config")
		if got := said.text.String(); strings.Contains(got, "warning: add-on") != (want != "") || !strings.Contains(got, want) || strings.Contains(got, "tangerine") {
			t.Errorf("for %s the build said:\n%s", text, got)
		}
	}
}
