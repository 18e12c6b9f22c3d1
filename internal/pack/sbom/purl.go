package sbom

import (
	"net/url"
	"strings"
)

// purl returns a package URL, by which scanners look up advisories.
func purl(kind, name, version string, qualifiers url.Values) []reference {
	// A query's escaping is a package URL's, except for spaces, which no name or version has.
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		segments[i] = url.QueryEscape(segment)
	}
	locator := "pkg:" + kind + "/" + strings.Join(segments, "/") + "@" + url.QueryEscape(version)
	if len(qualifiers) > 0 {
		locator += "?" + qualifiers.Encode()
	}
	return []reference{{"PACKAGE-MANAGER", "purl", locator}}
}
