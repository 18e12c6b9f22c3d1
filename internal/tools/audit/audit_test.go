package audit_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/vulndb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	lib, parse, serve = "example.test/lib", "example.test/lib/parse.v2", "example.test/lib/serve"
	shop              = "shop.test/shop"
	patch             = "--- a/pkg/a.go\n+++ b/pkg/a.go\n@@ -1 +1 @@\n-a\n+b\n"
)

// newProject has vulntest's program as its hyperkube, of which only the kubelet imports serve, and in two extra images.
func newProject(t *testing.T, recorded bool) *releasetest.Project {
	p := releasetest.New(t, "")
	p.WriteFile("patches/fix.patch", []byte(patch))
	p.WriteFile("patches/unused.patch", []byte(patch))
	var layer bytes.Buffer
	files, program := tar.NewWriter(&layer), vulntest.Program(t, "shop")
	_ = files.WriteHeader(&tar.Header{Name: "./app/shop", Size: int64(len(program))})
	must(files.Write(program))
	_ = files.Close()
	for _, image := range []string{"shop", "till"} {
		img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Author: image, RootFS: v1.RootFS{Type: "layers"}}))
		img = must(mutate.AppendLayers(img, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(layer.Bytes())), nil
		}))))
		must(0, tarball.WriteToFile(p.Path(image+".tar"), must(name.NewTag("shop.test/"+image+":1")), img))
	}
	p.SetSpec(`suffix: acme
product: {name: shop, version: 1.0.0}
components: [proxy, kubelet, kubectl]
runtime: true
extraImages: ["docker-archive:shop.tar", "docker-archive:till.tar"]
programs: [{name: tool, package: example.test/tool, version: v1.0.0, separate: true}]
patches: [patches/, {file: patches/fix.patch, fixes: [cve-2026-0007, CVE-2026-9999]}, {file: patches/unused.patch, fixes: [GO-2026-0001]}]`)
	var info compile.Info
	must(0, json.Unmarshal(must(os.ReadFile(p.Path("prebuilt/linux/"+runtime.GOARCH+"/build.json"))), &info))
	for _, applied := range must(spec.Read(p.Options.SpecFile)).Changes.Patches {
		info.Patches = append(info.Patches, releaseinfo.Patch{Name: applied.Name, SHA256: applied.SHA256})
	}
	info.Patches[0].Files, info.Patches[0].Modules = []string{"pkg/a.go"}, []string{audit.KubernetesModule}
	p.SetPrebuilt(runtime.GOARCH, compile.InfoFile, must(json.Marshal(info)))
	hyperkube := vulntest.Program(t, info.Version)
	p.SetPrebuilt(runtime.GOARCH, compile.Hyperkube, hyperkube)
	if recorded {
		p.SetPrebuilt(runtime.GOARCH, compile.ImportsFile, must(json.Marshal(compile.Imports{
			Format: 1, BinarySHA256: fmt.Sprintf("%x", sha256.Sum256(hyperkube)), Groups: []compile.ImportGroup{
				{Commands: []string{"node", "kube-proxy", "kubelet", "kubectl", "tool"}, Packages: []string{"runtime", parse, "example.test/original"}},
				{Commands: []string{"kubelet"}, Packages: []string{serve}},
				{Commands: []string{"kube-proxy"}, Packages: []string{"k8s.io/kubernetes/pkg/proxy"}},
			},
		})))
	}
	return p
}

func optionsFor(t *testing.T, dir string) audit.Options {
	windows := vulntest.Advisory("GO-2026-0005", lib, "1.1.0", parse, "Inlined")
	windows.Affected[0].Go.Imports[0].GOOS = []string{"windows"}
	db := vulntest.Write(t, t.TempDir(), windows,
		vulntest.Advisory("GO-2026-0001", lib, "1.1.0", parse, "Dropped", "Inlined"),
		vulntest.Advisory("GO-2026-0002", lib, "1.1.0", parse, "Dropped"),
		vulntest.Advisory("GO-2026-0003", lib, "1.2.0", serve, "Listen"),
		vulntest.Advisory("GO-2026-0004", lib, "1.1.0", lib+"/unused"),
		vulntest.Advisory("GO-2026-0006", lib, "1.0.0"),
		vulntest.Advisory("GO-2026-0007", audit.KubernetesModule, "1.37.3", "k8s.io/kubernetes/pkg/proxy"),
		vulntest.Advisory("GO-2026-0008", audit.KubernetesModule, ""),
		vulntest.Advisory("GO-2026-0009", "example.test/fork", "1.6.0", "example.test/fork", "Run"),
		vulntest.Advisory("GO-2026-0010", "example.test/original", "0.1.0"),
		vulntest.Advisory("GO-2026-0011", vulndb.Stdlib, "1.999.0", "runtime", "main"),
		vulntest.Advisory("GO-2026-0012", compile.ContainerdModule, "2.99.0", compile.ContainerdModule+"/cmd/containerd", "main"),
		vulntest.Advisory("GO-2026-0013", vulndb.Toolchain, ""),
	)
	return audit.Options{Dir: dir, DB: must(vulndb.Open(t.Context(), db, fetch.Client{})), Now: time.Now(), MaxAge: time.Hour, ScratchDir: t.TempDir()}
}

// verdicts gives, for each subject, the last digits of its advisories and a letter: Affected, Fixed, Under investigation,
// not Present, not in the eXecute path, or Not affected by a statement.
func verdicts(report *audit.Report) map[string]string {
	all := map[string]string{}
	for _, s := range report.Subjects {
		words := []string{string(s.Precision)}
		for _, f := range s.Findings {
			letter := map[string]string{"vulnerable_code_not_present": "P", "vulnerable_code_not_in_execute_path": "X"}[f.Justification]
			if letter == "" {
				letter = strings.ToUpper(string(f.Status[0]))
			}
			words = append(words, strings.TrimLeft(f.ID[strings.LastIndex(f.ID, "-")+1:], "0")+letter)
		}
		all[string(s.Kind)+" "+s.Name] = strings.Join(words, " ")
	}
	return all
}

func wantVerdicts(t *testing.T, report *audit.Report, want map[string]string) {
	t.Helper()
	got := verdicts(report)
	for subject, words := range want {
		if got[subject] != words {
			t.Errorf("%s: got %q, want %q", subject, got[subject], words)
		}
	}
}

func TestAudit(t *testing.T) {
	p := newProject(t, true)
	dist := p.Build()
	whole := must(audit.Release(t.Context(), optionsFor(t, dist)))

	t.Run("each subject has its own answer", func(t *testing.T) {
		wantVerdicts(t, whole, map[string]string{
			"component kube-proxy": "function 9999F 1A 2P 3X 4P 5P 7F 8A 9A 10A 11A",
			"image kube-proxy":     "function 9999F 1A 2P 3X 4P 5P 7F 8A 9A 10A 11A",
			"component kubelet":    "function 9999F 1A 2P 3A 4P 5P 7X 8A 9A 10A 11A",
			"component node":       "function 9999F 1A 2P 3X 4P 5P 7X 8X 9A 10A 11A",
			"program hyperkube":    "function 9999F 1A 2P 3A 4P 5P 7F 8A 9A 10A 11A",
			"image hyperkube":      "function 9999F 1A 2P 3A 4P 5P 7F 8A 9A 10A 11A",
			// No patch reaches another's program.
			"image " + shop:      "function 1A 2P 3A 4P 5P 7A 8A 9A 10A 11A",
			"program tool":       "function 11A",
			"component tool":     "",
			"image pause":        "function 11A",
			"runtime containerd": "function 11A 12A",
		})
		notes := strings.Join(whole.Notes, "\n")
		for _, want := range []string{"Debian's packages", "GO-2026-0013", "spelling: CVE-2026-9999.", "unused.patch was passed over"} {
			if !strings.Contains(notes, want) {
				t.Errorf("the notes lack %q:\n%s", want, notes)
			}
		}
		if len(whole.Gaps()) > 0 {
			t.Errorf("got the gaps %v", whole.Gaps())
		}
	})
	t.Run("any target that has the files gives the same", func(t *testing.T) {
		for _, only := range [][]string{{"installer"}, {"bundle"}, {"bin", "images"}, {"bin", "oci"}} {
			p.Options.OutDir = t.TempDir()
			report := must(audit.Release(t.Context(), optionsFor(t, p.Build(only...))))
			// These are in no bundle by themselves.
			if diff := cmp.Diff(verdicts(whole), verdicts(report), cmpopts.IgnoreMapEntries(func(subject, _ string) bool {
				return subject == "program iptables-wrapper" || subject == "program installer-stub" && only[0] == "bundle"
			})); diff != "" || len(report.NotAudited) > 0 {
				t.Errorf("%v: %s%v", only, diff, report.NotAudited)
			}
		}
	})
	t.Run("without the files it goes by the records, and names the gaps", func(t *testing.T) {
		p.Options.OutDir = t.TempDir()
		report := must(audit.Release(t.Context(), optionsFor(t, p.Build("tarball/server"))))
		got := verdicts(report)
		if !strings.HasPrefix(got["component kube-proxy"], "package 9999F 1A 2A 3X 4P 5P 7F 8A") || got["runtime ctr"] != "module 11A 12A" ||
			!slices.Contains(report.NotAudited, "the image "+shop+" for linux/"+runtime.GOARCH) {
			t.Errorf("got %v, and the gaps %v", got, report.Gaps())
		}
	})
	t.Run("a changed file is refused", func(t *testing.T) {
		layers := slices.DeleteFunc(must(releaseinfo.Read(dist)).Files, func(f releaseinfo.File) bool { return f.Target != "oci" || f.Size < 100_000 })
		for _, name := range []string{artefact.Imports(runtime.GOARCH), releaseinfo.BinDir(runtime.GOARCH) + "/hyperkube", layers[0].Path} {
			c := verifytest.NewCopy(t, dist)
			c.Write(name, c.Read(name)[:len(c.Read(name))/1000])
			if _, err := audit.Release(t.Context(), optionsFor(t, c.Dir)); err == nil {
				t.Errorf("%s was cut short, and accepted", name)
			}
		}
	})
	t.Run("an old database leaves a gap", func(t *testing.T) {
		options := optionsFor(t, dist)
		options.Now = options.Now.Add(2 * time.Hour)
		if report := must(audit.Release(t.Context(), options)); !report.Database.Old || len(report.Gaps()) != 1 {
			t.Errorf("got %+v", report.Database)
		}
	})
	t.Run("statements", func(t *testing.T) {
		p.WriteFile("statements.yaml", []byte("\ufeff"+strings.ReplaceAll(`# Ours
- {advisory: cve-2026-0008, in: [kube-proxy], status: Not_Affected, reason: It mounts no volumes.}
- {advisory: GO-2026-0002, status: under_investigation, reason: We are not sure.}

- {advisory: GO-2026-0001, in: [hyperkube], status: fixed, reason: The fork has the fix.}
- {advisory: CVE-2020-1234, in: [pause], status: not_affected, reason: It has no shell.}
`, "\n", "\r\n")))
		options := optionsFor(t, dist)
		options.Statements = must(audit.ReadStatements(p.Path("statements.yaml")))
		report := must(audit.Release(t.Context(), options))
		wantVerdicts(t, report, map[string]string{
			"image kube-proxy":  "function 9999F 1F 2U 3X 4P 5P 7F 8N 9A 10A 11A",
			"program hyperkube": "function 9999F 1F 2U 3A 4P 5P 7F 8A 9A 10A 11A",
			"image " + shop:     "function 1A 2U 3A 4P 5P 7A 8A 9A 10A 11A",
			"image pause":       "function 1234N 11A",
		})
		if closed := report.Closed(whole); len(closed) != 1 || closed[0].ID != "GO-2026-0002" {
			t.Errorf("got %v", closed)
		}
		options.Statements[0].In = []string{"kube-prox"}
		if _, err := audit.Release(t.Context(), options); err == nil || !strings.Contains(err.Error(), "kube-proxy") {
			t.Errorf("a misspelt name gave %v", err)
		}
	})
}

func TestAReleaseWithNoImportsGoesByModule(t *testing.T) {
	wantVerdicts(t, must(audit.Release(t.Context(), optionsFor(t, newProject(t, false).Build("bin")))), map[string]string{
		"component kube-proxy": "module 9999F 1A 2A 3A 4A 5P 7F 8A 9A 10A 11A",
	})
}

func TestBadStatementsAreRefused(t *testing.T) {
	file := t.TempDir() + "/statements.yaml"
	for text, want := range map[string]string{
		"- {advisory: CVE-2026-1234, status: not_affected}":                                 "gives no reason",
		"- {advisory: CVE-2026-1234, status: fixed, reason: ' '}":                           "gives no reason",
		"- {advisory: CVE-2026, status: fixed, reason: x}":                                  "not an advisory's ID",
		"- {advisory: CVE-2026-1234, status: fine, reason: x}":                              "not one of",
		"- {advisory: CVE-2026-1234, status: fixed, reason: x, in: []}":                     "is empty",
		"- {advisory: CVE-2026-1234, status: fixed, reason: x, on: [etcd]}":                 "field on",
		"- {advisory: CVE-2026-1234, status: not_affected, reason: x, justification: none}": "unknown justification",
		"advisory: CVE-2026-1234":                                                           "write a list",
		"[]\n---\n- {advisory: CVE-2026-1234}":                                              "statement 1",
	} {
		must(0, os.WriteFile(file, []byte(text), 0o644))
		if _, err := audit.ReadStatements(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
