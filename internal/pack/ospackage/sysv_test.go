package ospackage

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/treetest"
	"hyperpack/systemd"
)

func TestInitScriptsFollowTheComponents(t *testing.T) {
	release := treetest.Release("v1.37.2", component.Kubelet, component.Kubectl, component.Etcd)
	release.Args = map[string][]string{component.Kubelet: {"--node-labels=a='b\"$(c)\nEOF"}}
	entries, err := InitScripts(release)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Path)
		script, err := entry.Content.ReadAll()
		must(t, err)
		check := exec.Command("sh", "-n")
		check.Stdin = bytes.NewReader(script)
		if output, err := check.CombinedOutput(); err != nil || !bytes.Contains(script, []byte(" /etc/default/"+filepath.Base(entry.Path))) {
			t.Errorf("%v %s in:\n%s", err, output, script)
		}
		if !bytes.Contains(script, []byte("\nreload) fail 3 ")) {
			t.Errorf("%s does not give LSB's status for an action that it lacks", entry.Path)
		}
	}
	if want := []string{"init.d/kubelet", "init.d/etcd", "init.d/hyperkube-load-images"}; !slices.Equal(names, want) {
		t.Errorf("got %v", names)
	}
}

// readEnvironment returns the value of $OTHER and then the words of $ARGS, as an init script gets them.
func readEnvironment(t *testing.T, files ...string) []string {
	t.Helper()
	dir := t.TempDir()
	arguments := []string{"-c", `settings=$(awk -v variables=ARGS "$@") && eval "$settings" && printf '%s\000' "$OTHER" "$@"`, "sh", environmentReader, "absent"}
	for i, text := range files {
		name := strings.Repeat("f", i+1)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		arguments = append(arguments, name)
	}
	command := exec.Command("sh", arguments...)
	command.Dir, command.Env = dir, []string{"LC_ALL=C", "PATH=/usr/bin:/bin"}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v: %s", files, err, output)
	}
	return strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
}

func TestEnvironmentFilesAreReadAsSystemdReadsThem(t *testing.T) {
	for text, want := range map[string][]string{
		"ARGS=--a --b=c  \n":                           {"--a", "--b=c"},
		"\ufeffARGS=\"--a\"\r\n\r\n":                   {"--a"},
		"# ARGS=no\n; it's\n  ARGS = '--a \"b c\"'":    {"--a", "b c"},
		"ARGS=\"--a \\\n --b\"\n":                      {"--a", "--b"},
		"ARGS=--a \\\n--b\n":                           {"--a", "--b"},
		"ARGS=\"$(exit 1) `id` * $HOME; ''\"\n":        {"$(exit", "1)", "`id`", "*", "$HOME;", ""},
		"ARGS=old\nexport ARGS=new\nnot a setting\n":   {"new"},
		"ARGS=a\nbad;name=x\n`id`=y\nARGS\nARGS2=no\n": {"a"},
		"ARGS=\n": {},
	} {
		if got := readEnvironment(t, text)[1:]; !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
	if got := readEnvironment(t, "OTHER=a 'b'\nARGS='never closed", "ARGS=later"); !slices.Equal(got, []string{"a 'b'", "later"}) {
		t.Errorf("two files gave %q", got)
	}
}

func TestGeneratedFlagsReachTheProgramUnchanged(t *testing.T) {
	pieces := []string{"a", "0", " ", "\t", "\n", "\r", "'", `"`, `\`, "$x", "`", "#", "é", "=", "&", "*"}
	random := rand.New(rand.NewPCG(7, 7))
	for range 20 {
		words := make([]string, 10)
		for i := range words {
			for range random.IntN(6) {
				words[i] += pieces[random.IntN(len(pieces))]
			}
		}
		file, err := systemd.WordsFile("A heading.", "ARGS", words)
		must(t, err)
		if got := readEnvironment(t, string(file))[1:]; !slices.Equal(got, words) {
			t.Fatalf("%q became %q", words, got)
		}
	}
}

func FuzzEnvironmentFile(f *testing.F) {
	f.Add("OTHER='a'\"b\"\\c\nARGS=\"'x\\\" y\"")
	f.Fuzz(func(t *testing.T, text string) {
		// Whatever the file holds, the shell gets commands that it can parse, and a later file counts.
		if got := readEnvironment(t, text, "ARGS=last")[1:]; !slices.Equal(got, []string{"last"}) {
			t.Errorf("got %q", got)
		}
	})
}
