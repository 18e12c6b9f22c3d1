package verify

import (
	"slices"

	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/sbom"
)

// checkCharts checks the archives in the release folder.
func (p place) checkCharts() {
	for _, c := range p.release.Charts {
		p.checkChart(c.Path(), c)
	}
}

// checkPayloadCharts checks that a node gets each chart, its values and its images.
func (p place) checkPayloadCharts(on platform) {
	for _, c := range p.release.Charts {
		p.checkChart(c.ArchiveName(), c)
		if values, ok := p.file(c.ValuesName()); ok && values.Content.SHA256 != c.ValuesSHA256 {
			p.fail(c.ValuesName(), "these are not the values that %s describes", releaseinfo.FileName)
		}
		for _, name := range []string{c.ArchiveName(), c.ValuesName()} {
			if entry, ok := p.lookup(name); ok && entry.Mode&0o077 != 0 {
				p.fail(name, "it may hold secrets, and others than root can read it")
			}
		}
		for _, name := range c.Images {
			if _, found := chartimages.Lookup(on.Platform, name); !found {
				p.fail(c.ArchiveName(), "it uses the image %s, which the release lacks for linux/%s", name, on.Arch)
			}
		}
	}
}

func (p place) checkChart(name string, want releaseinfo.Chart) {
	entry, ok := p.file(name)
	if !ok {
		return
	} else if entry.Content.SHA256 != want.SHA256 || entry.Content.Size > releaseinfo.MaxChartSize {
		p.fail(name, "it is not the chart that %s describes", releaseinfo.FileName)
		return
	}
	archive, err := entry.Content.ReadAll()
	if err != nil {
		p.fail(name, "%v", err)
		return
	}
	have, _, err := charts.Describe(archive)
	if err != nil {
		p.fail(name, "%v", err)
	} else if have.Chart != want.Chart || have.Version != want.Version || !slices.Equal(have.Dependencies, want.Dependencies) {
		p.fail(name, "it holds %s %s with %v, and %s says %s %s with %v",
			have.Chart, have.Version, have.Dependencies, releaseinfo.FileName, want.Chart, want.Version, want.Dependencies)
	}
}

func (p place) checkChartSBOMs(on platform) {
	for _, c := range p.release.Charts {
		name := sbom.ChartPath(c.Name, on.Arch)
		claims, ok := p.readSBOM(name)
		if !ok {
			continue
		}
		if claims.ChartSHA256 != c.SHA256 {
			p.fail(name, "it describes another chart than the release's")
		}
		var want []string
		for _, used := range c.Images {
			img, _ := chartimages.Lookup(on.Platform, used)
			want = append(want, used+" "+img.Digest)
		}
		p.sameSet(name, "the image", claims.ChartImages, want)
	}
}
