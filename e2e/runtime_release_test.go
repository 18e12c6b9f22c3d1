//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
)

var runtimeRelease struct {
	sync.Once
	output []byte
	err    error
}

// runtimeDist returns the folder of the default release with `runtime: true`, which also has the
// overlay, the system extension and the packages. Tests only read it. The first call builds it in
// build/runtime, which compiles containerd; HYPERPACK_RUNTIME_DIST names one that is built already.
func runtimeDist(t testing.TB) string {
	t.Helper()
	if os.Getenv("HYPERPACK_RUNTIME_DIST") != "" {
		return setting(t, "HYPERPACK_RUNTIME_DIST")
	}
	dir := filepath.Join(filepath.Dir(hyperpack(t)), "runtime")
	runtimeRelease.Do(func() {
		runtimeRelease.output, runtimeRelease.err = exec.Command(hyperpack(t), "build", "-f", writeRuntimeSpec(t, dir),
			"-o", filepath.Join(dir, "dist"), "--only", "bin,bundle,installer,sbom,rootfs,sysext,deb,rpm").CombinedOutput()
	})
	if runtimeRelease.err != nil {
		t.Fatalf("building the release with the runtime: %v\n%s", runtimeRelease.err, runtimeRelease.output)
	}
	return filepath.Join(dir, "dist")
}

// writeRuntimeSpec writes a spec with this checkout's pins, so that hyperkube comes from the cache.
func writeRuntimeSpec(t testing.TB, dir string) string {
	t.Helper()
	pins, err := lock.Read(filepath.Join("..", lock.FileName))
	must(t, err)
	earlier, err := lock.Read(filepath.Join(dir, lock.FileName))
	must(t, err)
	pins.Runtime = earlier.Runtime
	must(t, os.MkdirAll(dir, 0o755))
	must(t, pins.Write(filepath.Join(dir, lock.FileName)))
	must(t, os.WriteFile(filepath.Join(dir, spec.FileName), []byte("runtime: true\n"), 0o644))
	return filepath.Join(dir, spec.FileName)
}

// repackRuntime is repack from runtimeDist's programs. The spec must have `runtime: true`.
func repackRuntime(t testing.TB, specText string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	specFile, output := writeRuntimeSpec(t, dir), filepath.Join(dir, "dist")
	must(t, os.WriteFile(specFile, []byte(specText), 0o644))
	run(t, hyperpack(t), append([]string{"build", "-f", specFile, "-o", output, "--prebuilt", filepath.Join(runtimeDist(t), "bin")}, args...)...)
	return output
}

// installerIn returns the path of a release's self-installing file for this machine.
func installerIn(dist string) string { return filepath.Join(dist, artefact.Installer(runtime.GOARCH)) }
