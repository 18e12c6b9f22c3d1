package flagcheck

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/flaglist"
)

const replacementHelp = `Usage:
  my-scheduler [flags]

      --secure-port int
                The port to serve on. Unlike
                --described, it is a flag.
  -q, --quiet   says less
      --feature-gates mapStringBool
                kube:Mine=true|false (ALPHA - default=false)
  -h, --help    help for my-scheduler
`

func builtInScheduler() flagdump.Component {
	return flagdump.Component{
		Flags: []flagdump.Flag{
			{Name: "feature-gates", Type: "mapStringBool"}, {Name: "profiling", Type: "bool", Bare: true},
			{Name: "secret", Type: "string", Hidden: true}, {Name: "secure-port", Type: "int"},
		},
		Gates: []flagdump.Gate{{Name: "Theirs", Stage: "BETA"}},
	}
}

func TestAReplacementIsCheckedByItsOwnFlags(t *testing.T) {
	record := &Record{Components: map[string]flagdump.Component{component.Scheduler: builtInScheduler()}}
	script := `case $1 in --help) printf %s "$0"; exit 2;; __complete) printf '%s\tadded in main\n:4\n' --colour;; esac`
	if err := record.Replace(t.Context(), component.Scheduler, t.TempDir(), "/bin/sh", "-c", script, replacementHelp); err != nil {
		t.Fatal(err)
	}
	for words, want := range map[string]string{
		"--colour=blue --colour blue --colour -q --quiet": "",
		"--secret=1 --secure-port=1":                      "",
		"--feature-gates=Mine=true,Theirs=true":           "",
		"--feature-gates=Nobodys=true":                    "Nobodys",
		"--secure-port=high":                              "not a whole number",
		"--profiling":                                     "has no flag --profiling",
		"--described":                                     "has no flag --described",
		"--color=blue":                                    "did you mean --colour?",
	} {
		flags, err := flaglist.Parse(strings.Fields(words))
		if err != nil {
			t.Fatal(err)
		}
		var report Report
		report.Check(record, "args", component.Scheduler, flags)
		if err := report.Err(); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", words, err, want)
		}
	}
}

func TestAReplacementThatNamesNoFlags(t *testing.T) {
	record := &Record{Components: map[string]flagdump.Component{component.Scheduler: builtInScheduler()}}
	if err := record.Replace(t.Context(), component.Scheduler, t.TempDir(), "/bin/sh", "-c", "echo hello", "sh"); err != nil || len(record.Components) > 0 {
		t.Errorf("got %v, %v; want no record", record.Components, err)
	}
	err := record.Replace(t.Context(), component.Scheduler, t.TempDir(), "/bin/sh", "-c", "kill $$", "sh")
	if err == nil || !strings.Contains(err.Error(), "must print its flags") {
		t.Errorf("got %v", err)
	}
}

func FuzzReplaced(f *testing.F) {
	f.Add(replacementHelp, "--colour\tadded\n")
	f.Fuzz(func(t *testing.T, help, completions string) {
		flags := replaced(builtInScheduler(), help, completions).Flags
		for i, flag := range flags {
			if flag.Name == "" || (i > 0 && flags[i-1].Name >= flag.Name) {
				t.Errorf("the flags are not named, sorted and distinct: %v", flags)
			}
		}
	})
}
