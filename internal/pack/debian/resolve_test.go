package debian

import (
	"strings"
	"testing"
)

// indexOf expands "name version; Field: value" lines into an index.
func indexOf(entries ...string) string {
	var index string
	for _, entry := range entries {
		head, fields, _ := strings.Cut(entry, "; ")
		name, version, _ := strings.Cut(head, " ")
		index += "Package: " + name + "\nVersion: " + version + "\n" + strings.ReplaceAll(fields, "; ", "\n") + "\n\n"
	}
	return index
}

func resolveIndex(index string, names ...string) (string, error) {
	available := newCatalogue("ppc64el")
	if err := available.read(strings.NewReader(index), MainArchive); err != nil {
		return "", err
	}
	packages, err := available.resolve(names, map[string][]string{AnyPackage: {"debconf"}, "top": {"perl"}})
	var words []string
	for _, p := range packages {
		words = append(words, p.Name+"="+p.Version)
	}
	return strings.Join(words, " "), err
}

func TestResolution(t *testing.T) {
	for name, test := range map[string]struct{ index, want string }{
		"cycle":             {indexOf("top 1; Pre-Depends: aa", "aa 1; Depends: top", "bb 1"), "aa=1 top=1"},
		"newest":            {indexOf("top 1.10~rc1", "top 1.10", "top 1.9"), "top=1.10"},
		"newest that fits":  {indexOf("top 1; Depends: aa:any (<< 3)", "aa 1", "aa 2", "aa 3"), "aa=2 top=1"},
		"first alternative": {indexOf("top 1; Depends: absent | bb | aa", "aa 1", "bb 1"), "bb=1 top=1"},
		"needed anyway":     {indexOf("top 1; Depends: aa | bb, cc", "aa 1", "bb 1", "cc 1; Depends: bb"), "bb=1 cc=1 top=1"},
		"folded field":      {indexOf("top 1; depends: aa,\n bb", "aa 1", "bb 1"), "aa=1 bb=1 top=1"},
		"provider by priority": {
			indexOf("top 1; Depends: awk", "gawk 1; Provides: awk", "mawk 1; Provides: other, awk; Conflicts: awk; Priority: required"), "mawk=1 top=1",
		},
		"versioned provides": {indexOf("top 1; Depends: api (>= 2)", "aa 5; Provides: api", "bb 1; Provides: api (= 2)"), "bb=1 top=1"},
		"ignored":            {indexOf("top 1; Depends: perl, aa", "aa 1; Depends: cdebconf | debconf"), "aa=1 top=1"},
		"ignored for one":    {indexOf("top 1; Depends: perl, aa", "aa 1; Depends: perl", "perl 5"), "aa=1 perl=5 top=1"},
		"foreign conflict":   {indexOf("top 1; Depends: aa; Conflicts: aa:x32", "aa 1"), "aa=1 top=1"},
		"foreign dependency": {indexOf("top 1; Depends: aa:arm64 | bb:ppc64el", "aa 1", "bb 1"), "bb=1 top=1"},
		"foreign provides":   {indexOf("top 1; Depends: api", "aa 1; Provides: api:i386", "bb 1; Provides: api:ppc64el"), "bb=1 top=1"},
		"old breakage":       {indexOf("top 1; Depends: aa; Breaks: aa (<< 2)", "aa 2"), "aa=2 top=1"},
	} {
		if got, err := resolveIndex(test.index, "top"); got != test.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, test.want)
		}
	}
	for want, index := range map[string]string{
		"top depends on aa (>= 2)": indexOf("top 1; Depends: aa (>= 2)", "aa 1"),
		"bb depends on aa (= 1)":   indexOf("top 1; Depends: aa (= 2), bb", "aa 1", "aa 2", "bb 1; Depends: aa (= 1)"),
		"top a bad Depends":        indexOf("top 1; Depends: aa (>= 2", "aa 2"),
		"top a bad version":        indexOf("top x:y"),
		"aa 1 conflicts with top":  indexOf("top 1; Depends: aa", "aa 1; Conflicts: top"),
		"top 1 conflicts with aa":  indexOf("top 1; Depends: aa; Breaks: aa:any", "aa 1"),
		"top depends on aa:i386":   indexOf("top 1; Depends: aa:i386", "aa 1"),
		"line 1 is not":            "<html>\n",
	} {
		_, err := resolveIndex(index, "top")
		wantError(t, err, want)
	}
}

func FuzzResolve(f *testing.F) {
	f.Add(indexOf("top 1:1-1; Depends: aa (>= 1) | bb [amd64], cc:any; Breaks: aa (<< 1)", "aa 1; Provides: cc (= 2); Source: a (2)"))
	f.Fuzz(func(t *testing.T, index string) {
		if got, err := resolveIndex(index, "top"); err == nil && got == "" {
			t.Error("neither a package nor an error")
		}
	})
}
