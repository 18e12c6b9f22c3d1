package vulndb

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"golang.org/x/mod/semver"
)

// Entry is an advisory, in the part of the OSV schema that Go's database uses.
type Entry struct {
	ID        string     `json:"id"`
	Modified  time.Time  `json:"modified"`
	Withdrawn time.Time  `json:"withdrawn,omitzero"`
	Aliases   []string   `json:"aliases,omitempty"`
	Summary   string     `json:"summary,omitempty"`
	Affected  []Affected `json:"affected"`
}

// Affected is what an advisory says of some versions of one module.
type Affected struct {
	Module struct {
		Path string `json:"name"`
	} `json:"package"`
	Ranges Ranges `json:"ranges,omitempty"`
	Go     struct {
		// Imports is empty if every package is affected.
		Imports []Import `json:"imports,omitempty"`
		// CustomRanges holds the project's own version numbers, where those are not the module's.
		CustomRanges Ranges `json:"custom_ranges,omitempty"`
	} `json:"ecosystem_specific"`
}

// Import is an affected package. An empty list stands for every system, architecture or symbol.
type Import struct {
	Path   string   `json:"path"`
	GOOS   []string `json:"goos,omitempty"`
	GOARCH []string `json:"goarch,omitempty"`
	// Symbols are functions, and methods as TYPE.NAME.
	Symbols []string `json:"symbols,omitempty"`
}

// Ranges are the affected versions.
type Ranges []Range

// Range is a series of events in a module's history, in any order.
type Range struct {
	Type   string  `json:"type"`
	Events []Event `json:"events"`
}

// Event has one field set, to a semantic version without its v. "0" comes before every version.
type Event struct {
	Introduced   string `json:"introduced,omitempty"`
	Fixed        string `json:"fixed,omitempty"`
	LastAffected string `json:"last_affected,omitempty"`
}

// Names returns the advisory's ID, and then its aliases.
func (e *Entry) Names() []string { return append([]string{e.ID}, e.Aliases...) }

// In returns what the advisory says of a module.
func (e *Entry) In(module string) []Affected {
	return slices.DeleteFunc(slices.Clone(e.Affected), func(a Affected) bool { return a.Module.Path != module })
}

// Contain reports whether a version is affected. It is true whenever that cannot be told.
func (ranges Ranges) Contain(version string) bool {
	return len(ranges) == 0 || !semver.IsValid(version) ||
		slices.ContainsFunc(ranges, func(r Range) bool { return r.contains(version) })
}

// version is empty for "0", which semver then sorts below v0.0.0's pseudo-versions too.
func (e Event) version() string {
	if e.Introduced == "0" {
		return ""
	}
	return "v" + cmp.Or(e.Introduced, e.Fixed, e.LastAffected)
}

func (r Range) contains(version string) bool {
	if r.Type != "SEMVER" && r.Type != "ECOSYSTEM" ||
		!slices.ContainsFunc(r.Events, func(e Event) bool { return e.Introduced != "" }) ||
		slices.ContainsFunc(r.Events, func(e Event) bool { return e.Introduced != "0" && !semver.IsValid(e.version()) }) {
		return true
	}
	affected := false
	// A range that starts where another ends takes over from it.
	for _, e := range slices.SortedStableFunc(slices.Values(r.Events), func(a, b Event) int {
		return cmp.Or(semver.Compare(a.version(), b.version()), cmp.Compare(b.Fixed, a.Fixed), cmp.Compare(b.Introduced, a.Introduced))
	}) {
		if order := semver.Compare(version, e.version()); order > 0 || order == 0 && e.LastAffected == "" {
			affected = e.Introduced != ""
		}
	}
	return affected
}

// FixAfter returns the least fixed version above this one that is in no range, if there is one.
func (ranges Ranges) FixAfter(version string) (least string) {
	for _, r := range ranges {
		for _, e := range r.Events {
			if fixed := "v" + e.Fixed; semver.Compare(fixed, version) > 0 && !ranges.Contain(fixed) &&
				(least == "" || semver.Compare(fixed, least) < 0) {
				least = fixed
			}
		}
	}
	return least
}

var goRelease = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?(?:$| |-X:)`)

// GoVersion returns the database's version of a release of Go, such as v1.26.0-rc.1 for go1.26rc1. It is empty for any
// other toolchain.
func GoVersion(toolchain string) string {
	match := goRelease.FindStringSubmatch(toolchain)
	if match == nil {
		return ""
	}
	version := "v" + match[1] + cmp.Or(match[2], ".0")
	if match[3] != "" {
		version += "-" + match[3] + "." + match[4]
	}
	return version
}
