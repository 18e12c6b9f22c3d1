package runtimetree

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"hyperpack/internal/lib/fstree"
)

// needs returns the paths of the libraries that a file names, but for the loader, and notes what it asks of glibc.
func (a *assembly) needs(entry fstree.Entry) ([]string, error) {
	libraries, versions, err := a.root.Needs(entry)
	if err != nil {
		return nil, fmt.Errorf("/%s: %w", entry.Path, err)
	}
	a.glibc = newestGlibc(a.glibc, versions)
	return slices.DeleteFunc(libraries, func(library string) bool {
		file, _, _ := a.root.File(library)
		return file.Path == a.loader
	}), nil
}

// glibcFeatures gives the release that brought each version whose name is not a number.
var glibcFeatures = map[string]string{"ABI_DT_RELR": "2.36", "ABI_GNU2_TLS": "2.43", "ABI_DT_X86_64_PLT": "2.43"}

// newestGlibc returns the newest among a release of glibc and those that these versions of symbols name.
func newestGlibc(newest string, versions []string) string {
	for _, version := range versions {
		release, ofGlibc := strings.CutPrefix(version, "GLIBC_")
		if brought, named := glibcFeatures[release]; named {
			release = brought
		}
		if ofGlibc && semver.Compare("v"+release, "v"+newest) > 0 {
			newest = release
		}
	}
	return newest
}
