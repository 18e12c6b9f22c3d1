package handover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain is both sides: as "first" it hands over, and as "tool" it shows what it got.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "first":
		Main("tool", "absent", "../lib/second")()
	case "tool":
		fmt.Printf("%q %s\n", os.Args, os.Getenv("KEPT"))
	default:
		os.Exit(m.Run())
	}
}

func TestHandingOver(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	const ran = `["tool" "a b" "-c"] yes`
	for _, test := range []struct {
		file string
		mode fs.FileMode
		want string
	}{{"lib/second", 0o755, ran}, {"lib/second", 0o644, ran}, {"lib/other", 0o755, "which is at none of"}} {
		dir := t.TempDir()
		for name, mode := range map[string]fs.FileMode{"bin/first": 0o755, test.file: test.mode} {
			name = filepath.Join(dir, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, self, mode)); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.Command(filepath.Join(dir, "bin/first"), "a b", "-c")
		cmd.Env = []string{"KEPT=yes"}
		if out, err := cmd.CombinedOutput(); (err == nil) != (test.want == ran) || !strings.Contains(string(out), test.want) {
			t.Errorf("%s with mode %o: got %q (%v), want %q", test.file, test.mode, out, err, test.want)
		}
	}
}
