package values

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/testkit/runningnode"
)

func parse(t *testing.T, text string) Values {
	t.Helper()
	v, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return v
}

func TestValuesAreTheSameHoweverTheyWereSaved(t *testing.T) {
	const plain = "city: Tromsø\ndb:\n  port: 5432\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	want := parse(t, plain)
	for _, text := range []string{
		"\ufeff" + plain, wide, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), strings.TrimSpace(plain),
		"---\n# Ours\n\n" + plain + "\n\n---\n", `{"db": {"port": 5432}, "city": "Tromsø"}`,
	} {
		if got := parse(t, text); got.Digest != want.Digest || !strings.Contains(string(got.Text), "Tromsø") {
			t.Errorf("%q was read as %q", text, got.Text)
		}
	}
	if parse(t, "city: Oslo").Digest == parse(t, "city: Bergen").Digest {
		t.Error("two values have one digest")
	}
	for _, text := range []string{"", "# later\n", "{}", "---\n"} {
		if parse(t, text).Digest != "" {
			t.Errorf("%q has values", text)
		}
	}
}

func TestWhatHelmWouldMisreadIsRefusedWithoutItsValue(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\npassword: !hunter2\n":              "line 2: a value starts with !",
		"password: &hunter2\n":                    "line 1: a value starts with !",
		"password: *hunter2\n":                    "not valid YAML",
		"password: !!int hunter2\n":               "not valid YAML",
		"db:\n\tpassword: hunter2\n":              "line 2: it is not valid YAML",
		"password:hunter2\n":                      "space after the colon",
		"- hunter2\n":                             "not a map",
		"password: a\npassword: hunter2\n":        "line 2: this key is on line 1 too",
		"db:\n\u00a0\u00a0password: hunter2\n":    "line 2: it has a no-break space",
		"password: hunter2\xf8\n":                 "not UTF-8",
		"a: " + strings.Repeat("hunter2", 80_000): "larger than 512 KiB",
		"a: " + strings.Repeat("[", 70) + "hunter2" + strings.Repeat("]", 70): "more than 64 levels",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
	parse(t, "base: &base {a: 1}\nother:\n  <<: *base\n  b: !!str 2\n")
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x [1, {b: *x}]\n---\nc: |\n  text\n")
	f.Add("\ufeff{\"a\": \"long enough\"}\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := Parse([]byte(text)); err == nil {
			Hider(v)(text)
		} else if len(err.Error()) > 200 {
			t.Errorf("the error may quote the text: %v", err)
		}
	})
}

func TestAValueIsHiddenInEachOfItsForms(t *testing.T) {
	hide := Hider(parse(t, "db: {password: 'tange\"rine&co', pin: 4711, port: 80, tls: true}\nhosts: [oslo]\nkey: |\n  first line\n  second line\n"))
	for text, want := range map[string]string{
		`login failed for tange"rine&co.`:                 "login failed for [value of db.password].",
		`got "tange\"rine&co" and "tange\"rine\u0026co"`:  `got "[value of db.password]" and "[value of db.password]"`,
		"dGFuZ2UicmluZSZjbw== db://u:tange%22rine%26co@h": "[value of db.password] db://u:[value of db.password]@h",
		"pin 4711, not 147112; port 80 true":              "pin [value of db.pin], not 147112; port 80 true",
		"oslo-0 in osloveien":                             "[value of hosts]-0 in osloveien",
		"> second line":                                   "> [value of key]",
	} {
		if got := hide(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	earlier := parse(t, "a: vendors\nb: the-sites").Without(parse(t, "a: vendors\nb: other"))
	if got := Hider(earlier)("vendors the-sites"); got != "vendors [value of b]" {
		t.Error(got)
	}
}

func TestFlags(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a=b.yaml")
	if err := os.WriteFile(file, []byte("a: 1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if given, err := ReadFlags([]string{"shop=" + file}); err != nil || string(given["shop"].Text) != "a: 1\n" {
		t.Errorf("got %v, %v", given, err)
	}
	for want, arguments := range map[string][]string{
		"takes CHART=FILE": {file}, "lower case": {"../shop=" + file}, "twice": {"shop=" + file, "shop=" + file},
		"no such file": {"password=hunter2"}, "is a directory": {"shop=/"},
	} {
		if _, err := ReadFlags(arguments); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", arguments, err, want)
		}
	}
}

func TestTheLastEditWinsAndOnlyARemovalThatWasSeenCounts(t *testing.T) {
	a, b := runningnode.New(t, "KUBE_MODE: units"), runningnode.New(t, "KUBE_MODE: units")
	api := a.Cluster.API.Client()
	stores := map[*runningnode.Node]edits.Store{a: {Client: api, Node: "a", Now: a.Clock.Now}, b: {Client: api, Node: "b", Now: b.Clock.Now}}
	save := func(n *runningnode.Node, justSaved ...string) {
		n.Must(Save(t.Context(), n.Machine, stores[n], justSaved...))
	}
	want := func(n *runningnode.Node, text string) Site {
		t.Helper()
		s, err := Read(t.Context(), n.Machine, stores[n])
		if err != nil || string(s.Set["shop"].Text) != text {
			t.Fatalf("got %q, %v; want %q", s.Set["shop"].Text, err, text)
		}
		return s
	}
	a.Must(Set{"shop": parse(t, "v: first")}.Write(a.Machine))
	want(a, "v: first")
	want(b, "")
	save(a)
	want(b, "v: first")

	a.Pass(24 * time.Hour)
	b.Write(File("shop"), "v: second")
	save(b, "shop")
	save(a)
	if s := want(a, "v: second"); len(s.Notes) != 1 || !strings.Contains(s.Notes[0], "edited on b") {
		t.Error(s.Notes)
	}
	b.Write(File("shop"), "v: [")
	b.Write(Dir+"/shop.yml", "v: third")
	save(b)
	if s := want(b, "v: second"); s.Problems["shop"] == nil || len(s.Notes) != 1 {
		t.Errorf("%+v", s)
	}

	// A new machine takes the name b.
	fresh := runningnode.New(t, "KUBE_MODE: units")
	stores[fresh] = stores[b]
	fresh.Write(File("other"), "v: 1")
	save(fresh)
	want(fresh, "v: second")

	b.Delete(File("shop"))
	want(b, "")
	save(b)
	want(a, "")
}
