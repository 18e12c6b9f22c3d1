package diff_test

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/diff"
)

func compare(t *testing.T, before, after string) *diff.Report {
	t.Helper()
	report, err := diff.Compare(before, after)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func wantChanges(t *testing.T, got []diff.Change, want ...diff.Change) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestARebuildForASecurityUpdate(t *testing.T) {
	const spec = "platforms: [linux/amd64, linux/arm64]\ncomponents: [proxy]\n"
	before := releasetest.New(t, spec).Build("config", "oci")
	p := releasetest.New(t, spec+"revision: 2\nargs: {kube-proxy: [--v=4]}")
	packages := debiantest.BasePackages()
	packages[0].Version = "1.0-2"
	p.Mirror.Publish(packages...)
	report := compare(t, before, p.Build("config", "oci"))

	wantChanges(t, report.Versions, diff.Change{Name: "revision", Old: "1", New: "2"}, diff.Change{Name: "tag", Old: "v1.37.3", New: "v1.37.3-r2"})
	wantChanges(t, report.Packages, diff.Change{Name: packages[0].Name, In: []string{"amd64", "arm64"}, Old: "1.0-1", New: "1.0-2"})
	if report.Same() || len(report.Modules) > 0 || !slices.ContainsFunc(report.Images, func(c diff.Change) bool { return c.Name == "kube-proxy" }) {
		t.Errorf("got %+v", report)
	}
	if len(report.Files) != 2 || !strings.HasPrefix(report.Files[1].Patch, "--- old/manifests/kube-proxy.yaml\n") || !strings.Contains(report.Files[1].Patch, "\n+    - --v=4\n") {
		t.Errorf("got the files %+v", report.Files)
	}
	if at := slices.IndexFunc(report.Sizes, func(s diff.SizeChange) bool { return s.Name == "config" }); at < 0 || report.Sizes[at].New <= report.Sizes[at].Old {
		t.Errorf("got the sizes %+v", report.Sizes)
	}
	if encoded, _ := json.Marshal(compare(t, before, before)); !compare(t, before, before).Same() || strings.Contains(string(encoded), "null") {
		t.Errorf("a release differs from itself: %s", encoded)
	}
}

func TestANewKubernetes(t *testing.T) {
	dist := releasetest.New(t, "components: [proxy, scheduler]").Build("bin", "config")
	version := func(modules []releaseinfo.Module, flags []flagdump.Flag, gates ...flagdump.Gate) verifytest.Copy {
		record := flagcheck.Record{Format: flagcheck.Format, Components: map[string]flagdump.Component{
			"kube-proxy": {Flags: flags, Gates: gates}, "kube-scheduler": {Gates: gates},
		}}
		encoded, _ := record.Encode()
		c := verifytest.NewCopy(t, dist)
		c.Write(releaseinfo.BinDir(runtime.GOARCH)+"/flags.json", encoded)
		c.Reseal(func(r *releaseinfo.Release) { r.Platforms[0].Modules = modules })
		return c
	}
	before := version([]releaseinfo.Module{{Path: "a", Version: "v1"}, {Path: "b", Version: "v1"}},
		[]flagdump.Flag{{Name: "gone", Type: "bool"}, {Name: "going", Type: "int"}, {Name: "v", Type: "int"}},
		flagdump.Gate{Name: "Grown", Stage: "BETA"}, flagdump.Gate{Name: "Dropped", Stage: "GA", Default: true})
	after := version([]releaseinfo.Module{{Path: "a", Version: "v2"}, {Path: "c", Version: "v1"}},
		[]flagdump.Flag{{Name: "new", Type: "string"}, {Name: "going", Type: "int", Deprecated: "soon"}, {Name: "v", Type: "int"}},
		flagdump.Gate{Name: "Grown", Stage: "GA", Default: true, Locked: true})
	after.Remove("manifests/kube-proxy.yaml")
	after.Reseal()
	report := compare(t, before.Dir, after.Dir)

	arch, proxy, both := []string{runtime.GOARCH}, []string{"kube-proxy"}, []string{"kube-proxy", "kube-scheduler"}
	wantChanges(t, report.Modules, diff.Change{Name: "a", In: arch, Old: "v1", New: "v2"}, diff.Change{Name: "b", In: arch, Old: "v1"}, diff.Change{Name: "c", In: arch, New: "v1"})
	wantChanges(t, report.Flags, diff.Change{Name: "--going", In: proxy, Old: "int", New: "int, deprecated"},
		diff.Change{Name: "--gone", In: proxy, Old: "bool"}, diff.Change{Name: "--new", In: proxy, New: "string"})
	wantChanges(t, report.Gates, diff.Change{Name: "Dropped", In: both, Old: "GA, on"}, diff.Change{Name: "Grown", In: both, Old: "BETA, off", New: "GA, on, locked"})
	if len(report.Files) != 1 || report.Files[0].State != "removed" {
		t.Errorf("got the files %+v", report.Files)
	}

	before.Flip("manifests/kube-proxy.yaml")
	if _, err := diff.Compare(before.Dir, after.Dir); err == nil || !strings.Contains(err.Error(), "kube-proxy.yaml was changed") {
		t.Errorf("a damaged manifest gave %v", err)
	}
}

func TestWhatOneReleaseLacksIsNotShownAsRemoved(t *testing.T) {
	report := compare(t, releasetest.New(t, "").Build("config", "image/etcd"), releasetest.New(t, "").Build("bin"))
	if len(report.Packages)+len(report.Images)+len(report.Files) > 0 || len(report.NotCompared) != 4 {
		t.Errorf("got %+v", report)
	}
}
