package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"hyperpack/internal/cli"
	"hyperpack/internal/testkit/releasetest"
)

// TestMain puts this binary on PATH as hyperpack.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"hyperpack": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs testdata/*.txtar. $PREBUILT holds small programs, and $KEYRING signs the mirror.
func TestScripts(t *testing.T) {
	p := releasetest.New(t, "")
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", env.WorkDir)
		env.Setenv("HYPERPACK_MIRROR", p.Mirror.URL)
		env.Setenv("HYPERPACK_SNAPSHOT", "")
		env.Setenv("GOPROXY", "off")
		env.Setenv("PREBUILT", p.Path("prebuilt"))
		env.Setenv("KEYRING", p.Path("keys.gpg"))
		return nil
	}})
}

func TestEveryHelpHasAnExample(t *testing.T) {
	var visit func(path ...string)
	visit = func(path ...string) {
		help, err := hyperpack(append(path, "--help")...).Output()
		if err != nil || !strings.Contains(string(help), "\nExamples:\n") {
			t.Errorf("hyperpack %s --help has no example (%v)", strings.Join(path, " "), err)
		}
		_, commands, _ := strings.Cut(string(help), "Available Commands:\n")
		commands, _, _ = strings.Cut(commands, "\n\n")
		for line := range strings.Lines(commands) {
			if name := strings.Fields(line)[0]; name != "help" {
				visit(append(path, name)...)
			}
		}
	}
	visit()
}
