package sbom

import (
	"net/url"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// PackageURL returns a package URL, by which scanners look up advisories.
func PackageURL(kind, name, version string, qualifiers url.Values) string {
	// A query's escaping is a package URL's, except for spaces, which no name or version has.
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		segments[i] = url.QueryEscape(segment)
	}
	locator := "pkg:" + kind + "/" + strings.Join(segments, "/") + "@" + url.QueryEscape(version)
	if len(qualifiers) > 0 {
		locator += "?" + qualifiers.Encode()
	}
	return locator
}

// ModuleURL returns the package URL of a Go module, or of Go's standard library.
func ModuleURL(module releaseinfo.Module) string {
	// Advisories know Go's releases as 1.26.8, without the name of any experiment after it.
	version, _, _ := strings.Cut(strings.TrimPrefix(module.Version, "go"), " ")
	version, _, _ = strings.Cut(version, "-X:")
	return PackageURL("golang", module.Path, version, nil)
}

func purl(locator string) []reference { return []reference{{"PACKAGE-MANAGER", "purl", locator}} }
