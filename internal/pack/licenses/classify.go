package licenses

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/github/go-spdx/v2/spdxexp/spdxlicenses"
	"github.com/google/licensecheck"
)

// wellCovered is the percentage of a text that known licences must make up, for the rest to pass
// as copyright lines and headings.
const wellCovered = 75

// recognised holds the licences whose wording is looked for. All that licensecheck knows would take
// 100 MB and a second; any other licence is quoted instead of named.
var recognised = regexp.MustCompile(`^(0BSD|Apache-2\.0|Beerware|BSD-[1-4]-Clause.*|BSL-1\.0|CC0-1\.0|CommonsClause|EPL-2\.0|` +
	`ISC|(AGPL-3|L?GPL-[23]).*|MIT|MIT-0|MPL-2\.0|NCSA|Unlicense|X11|Zlib)$`)

// A Classifier reads licences. It holds some megabytes once it has been used, so keep it no longer
// than needed. It is not safe for concurrent use.
type Classifier struct {
	scanner func() (*licensecheck.Scanner, error)
	// seen holds the result for each text, since most modules share a few.
	seen map[string]licensecheck.Coverage
}

// NewClassifier returns a Classifier.
func NewClassifier() *Classifier {
	return &Classifier{seen: map[string]licensecheck.Coverage{}, scanner: sync.OnceValues(func() (*licensecheck.Scanner, error) {
		return licensecheck.NewScanner(slices.DeleteFunc(licensecheck.BuiltinLicenses(), func(l licensecheck.License) bool {
			return l.LRE == "" || !recognised.MatchString(l.ID)
		}))
	})}
}

// scan returns the licences whose wording a text has, and whether they make up the whole of it.
func (c *Classifier) scan(text string) (found Terms, whole bool, err error) {
	coverage, seen := c.seen[text]
	if !seen {
		scanner, err := c.scanner()
		if err != nil {
			return found, false, err
		}
		coverage = scanner.Scan([]byte(text))
		c.seen[text] = coverage
	}
	for _, match := range coverage.Match {
		id, listed := spdxID(match.ID)
		if !listed {
			id = found.quote(match.ID, text[match.Start:match.End])
		}
		found.add(id)
	}
	return found, coverage.Percent >= wellCovered, nil
}

var gnuName = regexp.MustCompile(`(?i)^((?:A|L)?GPL|GFDL)-?v?(\d)(\.\d)?(\+)?$`)

// aliases holds the names that Debian's copyright format gives to licences that SPDX calls otherwise.
var aliases = map[string]string{"expat": "MIT", "artistic": "Artistic-1.0-Perl"}

// spdxID returns SPDX's current identifier for a licence's short name.
func spdxID(name string) (string, bool) {
	if parts := gnuName.FindStringSubmatch(name); parts != nil {
		if name = parts[1] + "-" + parts[2] + parts[3]; parts[3] == "" {
			name += ".0"
		}
		if parts[4] == "+" {
			name += "-or-later"
		} else {
			name += "-only"
		}
	}
	// Debian leaves out a version's trailing zero.
	for _, candidate := range []string{aliases[strings.ToLower(name)], name, name + ".0"} {
		if listed, id := spdxlicenses.IsActiveLicense(candidate); listed {
			return id, true
		}
	}
	return "", false
}
