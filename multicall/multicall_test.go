package multicall_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"hyperpack/multicall"
)

func box() {
	show := func(name string) func() { return func() { fmt.Printf("%s %q\n", name, os.Args) } }
	multicall.Program{
		Name: "box", Version: "v1.2.3", Summary: "A box.", Example: "  box long-name",
		Commands: []multicall.Command{
			{Name: "long-name", Aliases: []string{"short"}, Summary: "Shows its arguments", Main: show("long")},
			{Name: "fail", Summary: "Exits with 7", Main: func() { os.Exit(7) }},
			{Name: "again", Summary: "Runs its own file as it is told", Main: again, SubcommandOnly: true},
			{Name: "own", Summary: "Has no link", Main: show("own"), SubcommandOnly: true},
		},
	}.Main()
}

// again executes its own file with the name and arguments that follow "as", or else shows its arguments.
func again() {
	if len(os.Args) < 3 || os.Args[1] != "as" {
		fmt.Printf("again %q\n", os.Args)
		return
	}
	self, err := os.Executable()
	if err == nil {
		err = syscall.Exec(self, os.Args[2:], os.Environ())
	}
	panic(err)
}

func TestMain(m *testing.M) {
	if os.Getenv("BE_BOX") != "" {
		box()
	}
	os.Exit(m.Run())
}

func TestScripts(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	binary, err := os.ReadFile(self)
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "box"), binary, 0o755); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("BE_BOX", "1")
		env.Setenv("BIN", bin)
		env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
		return nil
	}})
}

func TestExampleRunsOtherPeoplesCommands(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", filepath.Join(dir, "checks"), "./example").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	// Only shadow has -strict, and the global flag set would panic if both registered theirs.
	script := "./checks --make-symlinks && ./shadow -flags | grep -q strict && ! ./checks nil -flags | grep -q strict"
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", script, err, out)
	}
}
