package verify_test

import (
	"runtime"
	"slices"
	"testing"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/verify"
)

// One is named like a folder of the base, which a link in an image's root would hide.
const programsSpec = `suffix: acme
programs:
  - {name: etc, package: example.com/etc, version: v1.0.0, image: true}
  - {name: tool, package: example.com/tool, version: v1.0.0, separate: true, image: true}
  - {name: kube-scheduler, package: example.com/scheduler, version: v1.0.0, separate: true}
  - {name: kubectl, package: example.com/kubectl, version: v1.0.0}
`

func TestPrograms(t *testing.T) {
	dist := releasetest.New(t, programsSpec).Build(everyTarget...)
	wantWhole(t, dist)
	bin := releaseinfo.BinDir(runtime.GOARCH) + "/"

	t.Run("a separate program is the same everywhere", func(t *testing.T) {
		c := verifytest.NewCopy(t, dist)
		c.Write(bin+"tool", append(c.Read(bin+"tool"), "other"...))
		c.Reseal()
		report := check(t, c.Dir)
		for _, file := range []string{
			bin + "tool.tar", artefact.Bundle(runtime.GOARCH), artefact.Tarball("server", runtime.GOARCH), artefact.SBOM("tool", runtime.GOARCH),
		} {
			if !slices.ContainsFunc(report.Problems, func(p verify.Problem) bool { return p.File == file }) {
				t.Errorf("nothing is wrong with %s", file)
			}
		}
	})
	t.Run("a program cannot be left off the list", func(t *testing.T) {
		c := verifytest.NewCopy(t, dist)
		c.Reseal(func(r *releaseinfo.Release) { r.Programs = r.Programs[1:] })
		wantProblem(t, check(t, c.Dir), releaseinfo.FileName, "disagree on etc")
	})
}
