package compile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAToolchainOlderThanUpstreamsIsPointedOut(t *testing.T) {
	c := smallCompiler(t)
	warning := func(toolchain string) string {
		said := &notes{}
		c.Progress = said
		c.WarnOfOldToolchain(t.Context(), &Lock{Kubernetes: "v1.36.9", Toolchain: toolchain})
		return fmt.Sprint(said)
	}
	if got := warning("go1.26.8"); !strings.Contains(got, "pins go1.26.8, but Kubernetes v1.36.9 is built with go1.26.10") {
		t.Errorf("got %s", got)
	}
	// From now on it needs no go command.
	t.Setenv("PATH", t.TempDir())
	for toolchain, old := range map[string]bool{"go1.26.9-X:nodwarf5": true, "go1.26.10": false, "go1.27.0": false, "devel": false} {
		if got := warning(toolchain); strings.Contains(got, "go1.26.10 or newer") != old {
			t.Errorf("%s: %s", toolchain, got)
		}
	}
}
