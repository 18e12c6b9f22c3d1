//go:build e2e

// Package e2e tests the built programs from outside, with real runtimes, package managers and
// nodes. Run it as root with `make e2e`.
package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
)

// setting returns a path that `make e2e` passes in. Without it a test is skipped, except under CI.
func setting(t testing.TB, variable string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		missing := t.Skipf
		if os.Getenv("CI") != "" {
			missing = t.Fatalf
		}
		missing("%s is not set; run the tests with `make e2e`", variable)
	}
	path, err := filepath.Abs(os.Getenv(variable))
	must(t, err)
	return path
}

// hyperpack returns the path of the packager.
func hyperpack(t testing.TB) string { return setting(t, "HYPERPACK") }

// dist returns the folder of this checkout's default release. Tests only read it.
func dist(t testing.TB) string { return setting(t, "HYPERPACK_DIST") }

// hyperkubeIn returns the path of a release's binary for this machine.
func hyperkubeIn(dist string) string {
	return filepath.Join(dist, releaseinfo.BinDir(runtime.GOARCH), "hyperkube")
}

// bundleIn returns the path of a release's bundle for this machine.
func bundleIn(dist string) string {
	return filepath.Join(dist, "hyperkube-linux-"+runtime.GOARCH+".tar.zst")
}

func readRelease(t testing.TB, dist string) *releaseinfo.Release {
	t.Helper()
	release, err := releaseinfo.Read(dist)
	must(t, err)
	return release
}

// repack builds a release from the default one's programs, with this spec and these further
// arguments to `hyperpack build`, and returns its folder.
func repack(t testing.TB, spec string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	specFile, output := filepath.Join(dir, "hyperpack.yaml"), filepath.Join(dir, "dist")
	must(t, os.WriteFile(specFile, []byte(spec), 0o644))
	run(t, hyperpack(t), append([]string{"build", "-f", specFile, "-o", output, "--prebuilt", filepath.Join(dist(t), "bin")}, args...)...)
	return output
}

// run runs a program on the host, which must succeed, and returns its stdout.
func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
