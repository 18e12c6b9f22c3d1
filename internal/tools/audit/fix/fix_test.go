package fix

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/vulndb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// findings takes lines of ID, module, version and fix.
func findings(lines ...string) (all []audit.Finding) {
	for _, line := range lines {
		words := append(strings.Fields(line), "")
		all = append(all, audit.Finding{ID: words[0], Module: words[1], Version: words[2], FixedIn: words[3], Status: audit.Affected})
	}
	return all
}

func TestFind(t *testing.T) {
	inHyperkube := findings("1 a.test/net v1.0.0 v1.1.0", "2 a.test/net v1.0.0 v1.2.0", "3 a.test/text v1.0.0 v1.0.1",
		"4 a.test/broken v1.0.0 v1.1.0", "5 a.test/broken v1.0.0 v1.5.0", "6 a.test/modern v1.0.0 v1.1.0", "7 a.test/unfixed v1.0.0",
		"8 stdlib v1.26.8 v1.26.9", "9 k8s.io/kubernetes v1.37.2 v1.37.3", "10 k8s.io/client-go v0.37.2 v0.37.4",
		"11 a.test/fork v1.0.0 v1.1.0", "12 a.test/done v1.0.0 v1.1.0", "13 a.test/gone v1.0.0 v1.1.0")
	unaffected := audit.Finding{ID: "14", Module: "a.test/net", Version: "v1.0.0", FixedIn: "v1.9.0", Status: audit.NotAffected}
	newer := vulntest.Advisory("GO-2026-0001", "a.test/net", "1.2.1")
	newer.Affected[0].Ranges[0].Events[0].Introduced = "1.2.0"
	options := Options{
		Report: &audit.Report{Kubernetes: "v1.37.2", Go: "v1.26.8", Subjects: []audit.Subject{
			{Name: "kubelet", Kind: audit.Component, Own: true, Findings: inHyperkube},
			{Name: "hyperkube", Kind: audit.Program, Own: true, Findings: append(inHyperkube, unaffected)},
			{Name: "containerd", Kind: audit.Runtime, Findings: findings("1 a.test/net v1.0.0 v1.1.0", "8 stdlib v1.26.8 v1.26.9")},
			{Name: "shop", Kind: audit.Image, Findings: findings("8 stdlib v1.26.8 v1.26.9")},
		}},
		DB:       must(vulndb.Open(t.Context(), vulntest.Write(t, t.TempDir(), newer), fetch.Client{})),
		Spec:     must(spec.Parse([]byte("kubernetes: v1.37.2\nsuffix: a\nmodules: {a.test/m: a.test/fork@v1.0.0, a.test/done: v1.3.0}"), ".")),
		Progress: progress.Silent{},
		Try: func(_ context.Context, trial compile.Trial) error {
			switch modules := trial.Changes.Modules; {
			case modules["a.test/gone"].Version != "":
				return errors.New("404")
			case modules["a.test/modern"].Version != "":
				return compile.ErrNewerGo
			case modules["a.test/net"].Version != "" && modules["a.test/text"].Version == "v1.0.1":
				return compile.HigherNeeded{"a.test/text": "v1.4.0"}
			case modules["a.test/broken"].Version == "v1.5.0":
				return compile.TypeError{Message: "a.go", Suspects: []string{"a.test/broken"}}
			}
			return nil
		},
	}
	must(0, options.DB.Load(t.Context(), []vulndb.Query{{Module: "a.test/net"}}))
	var got []string
	plan := must(Find(t.Context(), options))
	for _, r := range plan.Raises {
		got = append(got, fmt.Sprint(r))
	}
	for _, l := range plan.Left {
		got = append(got, fmt.Sprintf("%s %s %v %.40s", l.Cause, l.Module, l.IDs, l.Reason))
	}
	if diff := cmp.Diff([]string{
		"{a.test/broken v1.0.0 v1.1.0 [4] false}",
		"{a.test/done v1.0.0 v1.3.0 [12] true}",
		"{a.test/net v1.0.0 v1.2.1 [1 2] false}",
		"{a.test/text v1.0.0 v1.4.0 [3] false}",
		"does_not_compile a.test/broken [5] at v1.5.0, it does not compile: a.go",
		"does_not_resolve a.test/gone [13] at v1.1.0, 404",
		"elsewhere a.test/fork [11] it is a fork or a folder, or its version",
		"elsewhere a.test/net [1] the runtime needs a containerd with v1.1",
		"elsewhere stdlib [8] the image shop must be built again, with",
		"newer_go a.test/modern [6] at v1.1.0, it needs a newer Go",
		"newer_go stdlib [8] install Go 1.26.9, and run `hyperpack lo",
		"newer_kubernetes k8s.io/client-go [10] take Kubernetes v1.37.4, or backport the",
		"newer_kubernetes k8s.io/kubernetes [9] take Kubernetes v1.37.3, or backport the",
		"no_fix a.test/unfixed [7] there is no fix yet",
	}, got); diff != "" {
		t.Error(diff)
	}

	options.Try = func(context.Context, compile.Trial) error { return errors.New("no network") }
	if _, err := Find(t.Context(), options); err == nil {
		t.Error("the raises were blamed for a failure that the spec has without them")
	}
	options.Spec.Kubernetes = "v1.36.3"
	if _, err := Find(t.Context(), options); err == nil || !strings.Contains(err.Error(), "v1.36.3") {
		t.Errorf("another release's spec gave %v", err)
	}
}

var raises = []Raise{{Module: "a.test/m", To: "v1.2.0", Closes: []string{"GO-1", "GO-2"}}, {Module: "a.test/n", To: "v0.3.0", Closes: []string{"GO-3"}}}

const m, n = "a.test/m: v1.2.0 # GO-1, GO-2", "a.test/n: v0.3.0 # GO-3"

var edits = map[string]string{
	"":                                   "suffix: fix.1\nmodules:\n  " + m + "\n  " + n + "\n",
	"# Ours\n# modules:":                 "# Ours\n# modules:\nsuffix: fix.1\nmodules:\n  " + m + "\n  " + n + "\n",
	"---\nsuffix:\n":                     "---\nsuffix: fix.1\nmodules:\n  " + m + "\n  " + n + "\n",
	"\ufeffsuffix: a\r\n":                "\ufeffsuffix: a\r\nmodules:\r\n  " + m + "\r\n  " + n + "\r\n",
	"{suffix: a} # é\n":                  "{modules: {a.test/n: v0.3.0, a.test/m: v1.2.0}, suffix: a} # é\n",
	"modules: {}\nsuffix: a":             "modules: {a.test/n: v0.3.0, a.test/m: v1.2.0}\nsuffix: a",
	"modules: # none yet\n\nsuffix: a\n": "modules: # none yet\n  " + m + "\n  " + n + "\n\nsuffix: a\n",
	"modules:\n    # Why\n    a.test/m:   '1.0.0'   # was\n    a.test/z: v1.0.0\n\n# Next\nsuffix: a\n": "modules:\n    # Why\n" +
		"    a.test/m:   v1.2.0   # was\n    a.test/z: v1.0.0\n    " + n + "\n\n# Next\nsuffix: a\n",
}

func TestEditKeepsEveryOtherByte(t *testing.T) {
	for before, want := range edits {
		if got, err := Edit([]byte(before), ".", raises); err != nil || string(got) != want {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
	// The anchor would carry the raise to another module.
	if _, err := Edit([]byte("suffix: a\nmodules: {a.test/m: &v v1.0.0, a.test/z: *v}"), ".", raises); err == nil || !strings.Contains(err.Error(), "by hand") {
		t.Errorf("got %v", err)
	}
}

func FuzzEdit(f *testing.F) {
	for before := range edits {
		f.Add(before)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := set(text, []string{"modules", "a.test/m"}, "v1.2.0", ""); got != text && !strings.Contains(got, "v1.2.0") {
			t.Errorf("%q became %q", text, got)
		}
	})
}
