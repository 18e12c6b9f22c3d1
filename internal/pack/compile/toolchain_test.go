package compile

import (
	"fmt"
	"os"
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

func TestAMinorThatNeedsANewerGoSaysSoAtOnce(t *testing.T) {
	c, bin := smallCompiler(t), t.TempDir()
	t.Setenv("PATH", bin)
	for have, want := range map[string]string{"go1.26.8": "needs go1.27, and the go command is go1.26.8", "go1.27.0": "cannot get Kubernetes"} {
		if err := os.WriteFile(bin+"/go", []byte("#!/bin/sh\n[ $1 = env ] && echo "+have), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := c.CheckExists(t.Context(), "v1.38.0"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s, got %v", have, err)
		}
	}
}
