package corefile

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func staged(t testing.TB, main string, custom map[string]string) (root string, c Config) {
	t.Helper()
	root = t.TempDir()
	forward, _, err := Overlay{MainDir: {"Corefile": main}, CustomDir: custom}.Stage(root)
	if err == nil {
		c, err = Read(forward.Replace(Main), root+CustomDir)
	}
	if err != nil {
		t.Fatal(err)
	}
	return root, c
}

// noTypo rejects a Corefile that has the word, or that imports a file that has it.
func noTypo(text string) error {
	for _, word := range strings.Fields(text) {
		names, _ := filepath.Glob(word)
		for _, name := range names {
			data, _ := os.ReadFile(name)
			word += string(data)
		}
		if strings.Contains(word, "typo") {
			return errors.New("unknown directive")
		}
	}
	return nil
}

const imports = ". {\n  import " + CustomDir + "/*.override\r\n}\nimport " + CustomDir + "/*.server\n"

func TestOnlyTheFilesAtFaultAreLeftOut(t *testing.T) {
	root, c := staged(t, imports, map[string]string{"a.override": "typo", "b.override": "log", "c.server": "c {}", "notes": "typo"})
	text, leftOut := c.Usable(noTypo)
	const want = ". {\nimport " + CustomDir + "/b.override\n}\nimport " + CustomDir + "/c.server\n"
	if got := slices.Collect(maps.Keys(leftOut)); strings.ReplaceAll(text, root, "") != want || !slices.Equal(got, []string{root + CustomDir + "/a.override"}) {
		t.Errorf("left out %q of:\n%s", got, text)
	}
}

func TestACorefileThatWorksOrIsItselfAtFaultStaysAsItIs(t *testing.T) {
	for _, main := range []string{imports, imports + "typo"} {
		_, c := staged(t, main, map[string]string{"a.override": "log"})
		if text, leftOut := c.Usable(noTypo); text != c.Text || len(leftOut) > 0 {
			t.Errorf("left out %v of:\n%s", leftOut, text)
		}
	}
}

func TestAnEditOfAnImportedFileIsSeen(t *testing.T) {
	root, before := staged(t, imports, map[string]string{"a.override": "typo"})
	for text, same := range map[string]bool{"typo": true, "log": false} {
		if err := os.WriteFile(root+CustomDir+"/a.override", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if after, err := Read(root+Main, root+CustomDir); err != nil || after.Equal(before) != same {
			t.Errorf("with %q, same is %t: %v", text, !same, err)
		}
	}
}

func TestAnOverlayStaysInItsFolder(t *testing.T) {
	if _, _, err := (Overlay{"/a": {"../../b": ""}}).Stage(t.TempDir()); err == nil {
		t.Error("a file was written outside")
	}
}

func FuzzUsable(f *testing.F) {
	f.Add(imports, "typo")
	f.Add("import "+CustomDir+"/[", "")
	f.Fuzz(func(t *testing.T, main, custom string) {
		_, c := staged(t, main, map[string]string{"a.override": custom})
		validate := func(text string) error {
			if strings.Contains(text, ".override") && strings.Contains(custom, "typo") {
				return errors.New("unknown directive")
			}
			return nil
		}
		if text, _ := c.Usable(validate); text != c.Text && validate(text) != nil {
			t.Errorf("changed to a Corefile that is rejected too:\n%s", text)
		}
	})
}
