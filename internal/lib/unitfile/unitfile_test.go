package unitfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseUnit(t *testing.T) {
	long := strings.Repeat("x", 5000)
	got, err := ParseUnit("; note\n[Service]\n ExecStart = /bin/a \\\n# between\n  --b\nEnvironment=" + long + "\\\\\n\n[Install]\nWantedBy=")
	want := []Setting{{"Service", "ExecStart", "/bin/a    --b"}, {"Service", "Environment", long + `\\`}, {"Install", "WantedBy", ""}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	if _, err := ParseUnit("[Service]\nExecStart=/bin/a\n  --b\n"); err == nil || !strings.HasPrefix(err.Error(), "line 3") {
		t.Errorf("got %v, want an error at line 3", err)
	}
}

func TestParseEnvironment(t *testing.T) {
	got, err := ParseEnvironment("# A=no\nA=--x  --y='z' \nexport B=\"1 \\\n2 \\$ \\n\" # why\nif true; then\nC='a\nb'\"c\"\nD=\nE=a\\ ")
	want := []Setting{{"", "A", "--x  --y='z'"}, {"", "B", `1 2 $ \n`}, {"", "C", "a\nbc"}, {"", "D", ""}, {"", "E", "a "}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	if _, err := ParseEnvironment("A=1\nB=\"open\n"); err == nil || !strings.HasPrefix(err.Error(), "line 2") {
		t.Errorf("got %v, want an error at line 2", err)
	}
}

func TestExpand(t *testing.T) {
	got := Expand(Words(`a\sb "\x41\t" $V x${V} x$V $$V 5%% ''`), func(string) string { return `1 "2 3"` })
	want := []string{"a b", "A\t", "1", "2 3", `x1 "2 3"`, "x$V", "$V", "5%", ""}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUnknownEscapesKeepTheirBackslash(t *testing.T) {
	got := Words(`a\ b c\;d \; "\;" \;e \x00 \000 \u0000 \400 \q \'\" \;`)
	want := []string{`a\ b`, `c\;d`, ";", `\;`, `\;e`, `\x00`, `\000`, `\u0000`, `\400`, `\q`, `'"`, ";"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[Service]\nA=\"b\\\n c\" \\x4 $D\n")
	f.Fuzz(func(t *testing.T, text string) {
		unit, _ := ParseUnit(text)
		environment, _ := ParseEnvironment(text)
		for _, setting := range append(unit, environment...) {
			// A continued line puts a space into a key.
			if !strings.Contains(setting.Key, " ") && !strings.Contains(text, setting.Key) {
				t.Errorf("the key of %+v is not in the text", setting)
			}
			Expand(Words(setting.Value), func(name string) string { return name })
		}
	})
}
