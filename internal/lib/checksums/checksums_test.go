package checksums

import (
	"maps"
	"strings"
	"testing"
)

var sumA, sumB = strings.Repeat("a", 64), strings.Repeat("0b", 32)

func TestEncodeIsSortedByPath(t *testing.T) {
	got := string(List{"z": sumA, "bin/a b": sumB}.Encode())
	if want := sumB + "  bin/a b\n" + sumA + "  z\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseReadsTheFileAsPeopleSaveIt(t *testing.T) {
	clean := sumA + "  a\n" + sumB + "  dir/b c\n"
	for name, text := range map[string]string{
		"clean":        clean,
		"Windows":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":  "\n \t\n" + clean + "\n",
		"no line end":  strings.TrimSpace(clean),
		"binary mode":  strings.ReplaceAll(clean, "  ", " *"),
		"from find":    strings.ReplaceAll(clean, "  ", "  ./"),
		"capital sums": strings.ToUpper(sumA) + "  a\n" + strings.ToUpper(sumB) + "  dir/b c\n",
	} {
		if list, err := Parse([]byte(text)); err != nil || !maps.Equal(list, List{"a": sumA, "dir/b c": sumB}) {
			t.Errorf("%s: got %v, %v", name, list, err)
		}
	}
}

func TestParseNamesTheBadLine(t *testing.T) {
	for _, line := range []string{"<html>", sumB, sumB[1:] + "  b", sumB + "0  b", sumB + "  ./a"} {
		if _, err := Parse([]byte(sumA + "  a\n" + line)); err == nil || !strings.HasPrefix(err.Error(), "line 2 ") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("\ufeff" + sumA + " *./a\r\n\n" + sumB + "  b"))
	f.Add([]byte(sumA + "  ././a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(list.Encode()); err != nil || !maps.Equal(again, list) {
			t.Errorf("%q came back as %q, %v", list, again, err)
		}
	})
}
