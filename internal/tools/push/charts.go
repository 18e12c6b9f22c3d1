package push

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/registry"
)

// addCharts gives each chart the tag that `helm push` would: charts/CHART:VERSION. The vendor's values are not pushed.
func addCharts(options Options, items []item) ([]item, error) {
	for _, c := range options.Release.Charts {
		if !slices.ContainsFunc(options.Release.Files, func(file releaseinfo.File) bool { return file.Path == c.Path() }) {
			return nil, fmt.Errorf("%s has no charts/ folder to push from; add it with `hyperpack build --only charts`", options.Dir)
		}
		archive, err := spec.ReadUpTo(filepath.Join(options.Dir, c.Path()), releaseinfo.MaxChartSize)
		if err != nil {
			return nil, err
		}
		layer := registry.BlobOf(charts.LayerMediaType, archive)
		_, metadata, err := charts.Describe(archive)
		if err != nil || layer.Digest.Encoded() != c.SHA256 {
			return nil, options.changed(c.Path())
		}
		config := registry.BlobOf(charts.ConfigMediaType, metadata)
		manifest, err := json.Marshal(ocispec.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
			Config: config.Descriptor, Layers: []ocispec.Descriptor{layer.Descriptor},
			Annotations: map[string]string{ocispec.AnnotationTitle: c.Chart, ocispec.AnnotationVersion: c.Version},
		})
		if err != nil {
			return nil, err
		}
		next := item{chart: []image.Blob{config, layer}}
		next.Name, next.Top = "the chart "+c.Name, registry.BlobOf(ocispec.MediaTypeImageManifest, manifest)
		if items, err = add(items, options.Registry+"/charts/"+c.Chart+":"+strings.ReplaceAll(c.Version, "+", "_"), next); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// chartAttachments gives a chart the provenance, and the SBOMs of each of the release's charts that is this archive.
func chartAttachments(options Options, pushed item, statement *document) ([]attachment, error) {
	var all []attachment
	if statement != nil {
		all = append(all, attachment{*statement, pushed.tag.Context(), pushed.Top.Descriptor})
	}
	for _, c := range options.Release.Charts {
		if c.SHA256 != pushed.chart[1].Digest.Encoded() {
			continue
		}
		for _, platform := range options.Release.Platforms {
			found, err := options.sbom(sbom.ChartPath(c.Name, platform.Arch))
			if err != nil {
				return nil, err
			} else if found != nil {
				all = append(all, attachment{*found, pushed.tag.Context(), pushed.Top.Descriptor})
			}
		}
	}
	return all, nil
}
