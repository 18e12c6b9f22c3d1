//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// BenchmarkFirstBuild makes the release of the eight core components from an empty Go cache, with the modules
// downloaded, and has the released hyperpack do the same.
func BenchmarkFirstBuild(b *testing.B) {
	testnode.Require(b, "git", "make")
	var names []string
	for _, c := range coreComponents() {
		names = append(names, c.Name)
	}
	first := func(program string) float64 {
		dir := b.TempDir()
		spec := "components: [" + strings.Join(names, ", ") + "]\n"
		must(b, os.WriteFile(dir+"/hyperpack.yaml", []byte(spec), 0o644))
		command := []string{"--chdir", dir, "GOFLAGS=", "GOCACHE=" + dir + "/go-build", program}
		run(b, "env", append(command, "lock", "--cache-dir=cache")...)
		took := seconds(func() { run(b, "env", append(command, "build", "--cache-dir=cache")...) })
		must(b, os.RemoveAll(dir))
		return took
	}
	theirs := filepath.Join(released(b), "build", "hyperpack")
	row("a first build of the core components : the released commit's", "s", first(hyperpack(b)), first(theirs), "at most 0.800")
}
