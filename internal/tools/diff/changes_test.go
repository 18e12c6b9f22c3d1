package diff_test

import (
	"slices"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/treetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/diff"
)

func TestPatchesModulesProgramsAndFIPS(t *testing.T) {
	dist := releasetest.New(t, "").Build("config")
	with := func(changes releaseinfo.Changes, modules ...releaseinfo.Module) string {
		c := verifytest.NewCopy(t, dist)
		c.Reseal(func(r *releaseinfo.Release) { r.Changes, r.Platforms[0].Modules = changes, modules })
		return c.Dir
	}
	changes, linked := treetest.Changes(), treetest.ChangedModules()
	plain := with(releaseinfo.Changes{}, linked[0], linked[2], linked[3],
		releaseinfo.Module{Path: "example.com/forked", Version: "v1.0.0"}, releaseinfo.Module{Path: "example.com/local", Version: "v1.0.0"})
	report := compare(t, plain, with(changes, linked...))
	wantChanges(t, report.Versions, diff.Change{Name: "FIPS module", New: "v1.0.0"})
	wantChanges(t, report.Patches, diff.Change{Name: "fix.patch", New: "sha256:" + changes.Patches[0].SHA256})
	wantChanges(t, report.Programs,
		diff.Change{Name: "hello", New: changes.Programs[0].Source()}, diff.Change{Name: "tool", New: "example.com/tool/cmd@v1.2.0, separate"})
	wantChanges(t, report.MovedModules,
		diff.Change{Name: "example.com/forked", New: "example.com/fork@v1.0.1 (by spec)"},
		diff.Change{Name: "example.com/local", New: "a folder " + changes.Modules[1].Hash + " (by spec)"},
		diff.Change{Name: "golang.org/x/net", New: "v0.58.0 (by fix.patch)"})
	if m := report.Modules; len(m) != 2 || m[0].Old != "v1.0.0" || m[0].New != "example.com/fork@v1.0.1" || m[1].New != "a folder" {
		t.Errorf("got the modules %+v", m)
	}

	changes.Patches = append(changes.Patches, releaseinfo.Patch{Name: "more.patch"})
	first := with(changes)
	slices.Reverse(changes.Patches)
	report = compare(t, first, with(changes))
	wantChanges(t, report.Patches, diff.Change{Name: "their order", Old: "fix.patch, more.patch", New: "more.patch, fix.patch"})
	if report.Same() {
		t.Error("another order is taken for no difference")
	}
}
