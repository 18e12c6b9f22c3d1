package release

import (
	"context"
	"fmt"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/sbom"
)

// packCharts fetches, pins and renders the spec's charts.
func (p *project) packCharts(ctx context.Context, next *lock.Lock, update bool) error {
	packer := &charts.Packer{
		Spec: p.spec, Cache: p.cache, Remote: p.outside.Remote, Transport: p.Repositories,
		Offline: p.Offline, Progress: p.Progress, Repin: p.repin,
	}
	if !update {
		packer.Locked = p.lock.Charts
	}
	for _, c := range p.spec.Charts {
		packed, err := packer.Pack(ctx, c)
		if err != nil {
			return fmt.Errorf("chart %s: %w", c.Name, err)
		}
		for _, warning := range packed.Warnings {
			p.Progress.Notef("warning: chart %s: %s", c.Name, warning)
		}
		p.charts = append(p.charts, packed)
	}
	next.Charts = packer.Pins()
	return nil
}

// describeCharts returns the charts as release.json lists them.
func (p *project) describeCharts() (described []releaseinfo.Chart) {
	for _, c := range p.charts {
		described = append(described, c.Chart)
	}
	return described
}

// chartFiles returns the archives and the values, by their names in an installed release.
func (p *project) chartFiles() map[string]fstree.Content {
	files := map[string]fstree.Content{}
	for _, c := range p.charts {
		archive, values := fstree.Bytes(c.Archive), fstree.Bytes(c.Values)
		archive.SHA256, values.SHA256 = c.SHA256, c.ValuesSHA256
		files[c.ArchiveName()], files[c.ValuesName()] = archive, values
	}
	return files
}

const chartsTarget = "charts"

// writeCharts puts the archives in the release folder, for `hyperpack push` and for Helm itself.
func (b *build) writeCharts(out sink) error {
	files := b.chartFiles()
	for _, c := range b.charts {
		if err := out.add(fstree.File(c.Path(), 0o644, files[c.ArchiveName()])); err != nil {
			return err
		}
	}
	return nil
}

func (p *platform) writeChartSBOMs(out sink) error {
	if len(p.charts) == 0 {
		return nil
	}
	described, err := p.describe(allImages)
	if err != nil {
		return err
	}
	for _, c := range p.charts {
		document, err := sbom.ForChart(&p.header, &described, c.Chart)
		if err != nil {
			return err
		}
		if err := out.add(fstree.File(sbom.ChartPath(c.Name, p.arch), 0o644, fstree.Bytes(document))); err != nil {
			return err
		}
	}
	return nil
}
