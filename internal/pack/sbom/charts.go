package sbom

import (
	"fmt"
	"net/url"
	"path"
	"strings"

	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/releaseinfo"
)

// ChartPath returns where a release keeps the SBOM of a chart. No image can have such a name.
func ChartPath(name, arch string) string { return Path("chart."+name, arch) }

// ForChart returns the SBOM of a chart: its archive, the charts inside it, and its images on one platform.
func ForChart(release *releaseinfo.Release, on *releaseinfo.Platform, c releaseinfo.Chart) ([]byte, error) {
	d := newDocument(fmt.Sprintf("chart %s %s linux/%s", c.Name, c.Version, on.Arch), release.Created)
	qualifiers := url.Values{"checksum": {"sha256:" + c.SHA256}}
	if c.Source != "" {
		qualifiers.Set("repository_url", c.Source)
	}
	root := d.add(documentID, "DESCRIBES", "Chart", element{
		Name: c.Chart, Version: c.Version, Purpose: "INSTALL", Checksums: sha256Sum(c.SHA256),
		References: purl(PackageURL("generic", c.Chart, c.Version, qualifiers)),
	})
	for _, inner := range c.Dependencies {
		d.add(root, "CONTAINS", "Subchart", element{Name: inner.Chart, Version: inner.Version, Purpose: "INSTALL"})
	}
	for _, name := range c.Images {
		img, found := chartimages.Lookup(on, name)
		if !found {
			return nil, fmt.Errorf("chart %s uses %s, which the release lacks for linux/%s", c.Name, name, on.Arch)
		}
		repository := img.Tags[0][:strings.LastIndexByte(img.Tags[0], ':')]
		d.add(root, "DEPENDS_ON", "ChartImage", element{
			Name: name, Version: img.Digest, Purpose: "CONTAINER", Checksums: sha256Sum(strings.TrimPrefix(img.Digest, "sha256:")),
			Comment: idComment + img.ID,
			References: purl(PackageURL("oci", path.Base(repository), img.Digest, url.Values{
				"arch": {on.Arch}, "repository_url": {repository},
			})),
		})
	}
	return d.encode()
}
