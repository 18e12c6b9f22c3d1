package licenses

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/github/go-spdx/v2/spdxexp"
	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/pack/debian"
)

var classifier = NewClassifier()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// plain checks that terms are valid SPDX, and returns their expression without the references' hashes.
func plain(t testing.TB, terms Terms) string {
	t.Helper()
	expression := terms.Expression()
	if valid, _ := spdxexp.ValidateLicenses([]string{expression}); !valid && expression != "" {
		t.Errorf("%q is not an SPDX expression", expression)
	}
	for _, id := range regexp.MustCompile(`LicenseRef-[\w.-]+`).FindAllString(expression, -1) {
		if terms.Texts[id] == "" {
			t.Errorf("%s has no wording", id)
		}
	}
	return regexp.MustCompile(`-[0-9a-f]{8}\b`).ReplaceAllString(expression, "")
}

func TestAFileCountsForTheInnermostModule(t *testing.T) {
	apache := string(must(os.ReadFile("../../../LICENSE")))
	tree := must(fstree.New())
	for name, text := range map[string]string{
		"LICENSE":                              apache,
		"go/LICENSE":                           strings.ReplaceAll(apache, "\n", "\r\n"),
		"hyperpack/LICENSE":                    "Ours.",
		"vendor/a.example/m/COPYING":           apache,
		"vendor/a.example/m/NOTICE":            "Thanks to all.",
		"vendor/a.example/m/LICENSE.docs":      "The manual is not for sale.",
		"vendor/a.example/m/v2/licence.md":     "Only on Tuesdays.",
		"vendor/a.example/mixed/LICENSE":       apache,
		"vendor/a.example/mixed/third/LICENSE": "Only on Tuesdays.",
		"vendor/a.example/unlinked/LICENSE":    apache,
	} {
		if err := tree.Add(fstree.File("LICENSES/"+name, 0o644, fstree.Text(text))); err != nil {
			t.Fatal(err)
		}
	}
	var tarball bytes.Buffer
	if err := gzsplice.WriteTar(&tarball, tree.Entries(), time.Unix(0, 0), nil); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	modules := []string{"a.example/m", "a.example/m/v2", "a.example/mixed", "a.example/bare"}
	for module, terms := range must(classifier.OfModules(&tarball, modules)) {
		got[module] = plain(t, terms)
	}
	if diff := cmp.Diff(map[string]string{
		"k8s.io/kubernetes": "Apache-2.0", "stdlib": "Apache-2.0", "a.example/m": "Apache-2.0",
		"a.example/m/v2": "LicenseRef-v2", "a.example/mixed": "Apache-2.0 AND LicenseRef-mixed",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCopyrightFiles(t *testing.T) {
	files := func(synopsis string) string { return "\nFiles: *\nCopyright: Somebody\nLicense: " + synopsis + "\n" }
	apache := regexp.MustCompile(`(?m)^ $`).ReplaceAllString(
		" "+strings.ReplaceAll(strings.TrimSpace(string(must(os.ReadFile("../../../LICENSE")))), "\n", "\n "), " .")
	for text, want := range map[string]string{
		files("GPL-2+") + files("gpl-2.0+") + files("LGPL-2.1"): "GPL-2.0-or-later AND LGPL-2.1-only",
		files("Expat and zlib") + files("BSD-3-clause"):         "BSD-3-Clause AND MIT AND Zlib",
		files("Apache-2 or ISC and MIT"):                        "Apache-2.0 OR ISC AND MIT",
		files("GPL-1+ or Artistic, and ISC"):                    "(GPL-1.0-or-later OR Artistic-1.0-Perl) AND ISC",
		files("GPL-3+ with Bison exception"):                    "GPL-3.0-or-later",
		files("public-domain\n Nobody owns it."):                "LicenseRef-public-domain",
		files("MIT/X11"):                                        "LicenseRef-MIT-X11",
		files("custom") + "\nLicense: Custom\n" + apache:        "Apache-2.0",
		files("ISC") + "\nLicense: GPL-3\n Not used.":           "ISC",
		"In prose.\n\nSee /usr/share/common-licenses/GPL-2.\n":  "GPL-2.0-only",
		"Ask the author.":                                       "LicenseRef-copyright",
		"":                                                      "",
	} {
		for _, saved := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			root := must(fstree.New(
				fstree.File("usr/share/doc/a/copyright", 0o644, fstree.Text(saved)), fstree.Symlink("usr/share/doc/b", "a")))
			all := must(classifier.OfPackages(root, []debian.Package{{Name: "b"}, {Name: "bare"}}))
			if got := plain(t, all["b"]); got != want || len(all) != 1 {
				t.Errorf("%.80q gave %q among %d, want %q", saved, got, len(all), want)
			}
		}
	}
}

func FuzzCopyright(f *testing.F) {
	f.Add("Files: *\nLicense: GPL-2+ or own, and Expat\n\nLicense: own\n Words.\n .\n More.\n")
	f.Fuzz(func(t *testing.T, text string) { plain(t, must(classifier.ofCopyright(text))) })
}
