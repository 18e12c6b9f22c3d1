package systemd_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/testkit/flagtest"
	"hyperpack/systemd"
)

func ExampleUnit() {
	data, err := systemd.Unit{
		Unit: []systemd.Setting{systemd.Set("Description", "100% up")},
		Service: []systemd.Setting{
			systemd.Environment("GREETING", `say "hi"`),
			systemd.Exec("ExecStart", []string{"/bin/echo", "$5 a day", ";", ""}, "MORE"),
		},
	}.Encode()
	fmt.Print(string(data), err)
	// Output:
	// [Unit]
	// Description=100%% up
	//
	// [Service]
	// Environment="GREETING=say \"hi\""
	// ExecStart=/bin/echo "$$5 a day" ";" "" $MORE
	// <nil>
}

func TestAPercentageStaysOne(t *testing.T) {
	data, err := systemd.Unit{Service: []systemd.Setting{systemd.Set("CPUQuota", "20%"), systemd.Set("SyslogIdentifier", "%n%%")}}.Encode()
	if want := "[Service]\nCPUQuota=20%\nSyslogIdentifier=%%n%%%\n"; string(data) != want {
		t.Errorf("got %q, %v; want %q", data, err, want)
	}
}

// checkRoundTrip reads back each way of passing words. The e2e tests do the same with a real systemd.
func checkRoundTrip(t *testing.T, words []string) {
	t.Helper()
	data, err := systemd.Unit{Comment: strings.Join(words, ""), Service: []systemd.Setting{
		systemd.Exec("ExecStart", append([]string{"/bin/true"}, words...)),
		systemd.EnvironmentWords("WORDS", words),
		systemd.Environment("TEXT", strings.Join(words, "")),
	}}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	settings, err := unitfile.ParseUnit(string(data))
	if err != nil || len(settings) != 3 {
		t.Fatalf("%q became %d directives, error %v:\n%s", words, len(settings), err, data)
	}
	file, err := systemd.WordsFile(strings.Join(words, ""), "WORDS", words)
	if err != nil {
		t.Fatal(err)
	}
	variables, err := unitfile.ParseEnvironment(string(file))
	if err != nil || len(variables) != 1 {
		t.Fatalf("%q became %d variables, error %v:\n%s", words, len(variables), err, file)
	}
	for way, got := range map[string][]string{
		"Exec":             unitfile.Expand(unitfile.Words(settings[0].Value), func(string) string { return "expanded" })[1:],
		"EnvironmentWords": unitfile.VariableWords(strings.TrimPrefix(unitfile.Words(settings[1].Value)[0], "WORDS=")),
		"WordsFile":        unitfile.VariableWords(variables[0].Value),
	} {
		if diff := cmp.Diff(words, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("%s (-want +got):\n%s", way, diff)
		}
	}
	if diff := cmp.Diff([]string{"TEXT=" + strings.Join(words, "")}, unitfile.Words(settings[2].Value)); diff != "" {
		t.Fatalf("Environment (-want +got):\n%s", diff)
	}
}

func TestAnyWordsSurvive(t *testing.T) {
	checkRoundTrip(t, flagtest.Awkward())
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		checkRoundTrip(t, flagtest.Random(random, random.IntN(5)))
	}
}

func FuzzAnyWordsSurvive(f *testing.F) {
	f.Add("a b", `\"$%`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if systemd.CheckText(a) == nil && systemd.CheckText(b) == nil {
			checkRoundTrip(t, []string{a, b})
		}
	})
}

func TestAShellReadsAWordsFile(t *testing.T) {
	words := append(flagtest.Awkward(), flagtest.Random(rand.New(rand.NewPCG(3, 4)), 500)...)
	file, err := systemd.WordsFile("heading", "WORDS", words)
	if err != nil {
		t.Fatal(err)
	}
	shell := exec.Command("sh")
	shell.Stdin = strings.NewReader(string(file) + `eval "set -- $WORDS"; printf '%s\0' "$@"`)
	output, err := shell.Output()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(append(words, ""), strings.Split(string(output), "\x00")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatCannotBeQuotedIsRefused(t *testing.T) {
	for _, test := range []struct {
		setting systemd.Setting
		want    string
	}{
		{systemd.Set("Description", "a\nExecStart=/bin/false"), "another line"},
		{systemd.Set("Description", "a\rb"), "another line"},
		{systemd.Set("Description", `a\`), "another line"},
		{systemd.Set("A=b\nC", "d"), "not the name of a directive"},
		{systemd.Exec("ExecStart", nil), "absolute path"},
		{systemd.Exec("ExecStart", []string{"+/bin/true"}), "absolute path"},
		{systemd.Exec("ExecStart", []string{"/bin/true", "a\x00"}), "NUL"},
		{systemd.Exec("ExecStart", []string{"/bin/true"}, "A B"), "not the name of a variable"},
		{systemd.Environment("1A", ""), "not the name of a variable"},
		{systemd.Environment("A", "\xff"), "UTF-8"},
		{systemd.EnvironmentWords("A", []string{"\uffff"}), "UTF-8"},
	} {
		if _, err := (systemd.Unit{Service: []systemd.Setting{test.setting}}).Encode(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: got error %v, want %q", test.setting, err, test.want)
		}
	}
}
