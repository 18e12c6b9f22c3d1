package patch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASeriesDecidesWhichPatchesApplyAndInWhatOrder(t *testing.T) {
	load := func(name, series string) string {
		dir := t.TempDir()
		for name, text := range map[string]string{name: series, "a.patch": clean, "z.patch": clean, "cve/fix": clean} {
			file := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		var s Series
		if err := s.Add(dir); err != nil {
			return err.Error()
		}
		var got string
		for _, p := range s.Patches {
			got += fmt.Sprint(p.Name, " ", p.InFolder, ", ")
		}
		return got + "without " + strings.ReplaceAll(fmt.Sprint(s.Unlisted), dir+"/", "")
	}
	for series, want := range map[string]string{
		"z.patch\na.patch\n": "z.patch true, a.patch true, without []",
		"\ufeff# ours\r\n\r\n  z.patch -p1 # first\r\n#a.patch\r\n./cve/fix": "z.patch true, fix true, without [a.patch]",
		"#a.patch\n":            "without [a.patch z.patch]",
		"a.patch\nz.patch -R\n": `line 2: only -p0 or -p1 may follow a patch's name, not "-R"`,
		"b.patch\n":             "series lists b.patch",
		"../a.patch\n":          "not inside the folder",
		"a.patch\na.patch\n":    "two patches are named a.patch",
	} {
		if got := load("series", series); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", series, got, want)
		}
	}
	if got := load("series.txt", "z.patch"); !strings.Contains(got, "rename it to series") {
		t.Errorf("a series under another name gave %q", got)
	}
}

func FuzzSeries(f *testing.F) {
	f.Add("# a\nb.patch -p1 #c\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		names, _ := parseSeries(strings.NewReader(text))
		for _, name := range names {
			if !filepath.IsLocal(name) {
				t.Errorf("%q leads out of the folder", name)
			}
		}
	})
}
