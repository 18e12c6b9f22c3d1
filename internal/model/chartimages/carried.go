package chartimages

import (
	"slices"

	"hyperpack/internal/model/releaseinfo"
)

// Missing returns the required uses whose image the platform does not carry, unless the chart's spec skips it.
func Missing(uses []Use, chart releaseinfo.Chart, platform *releaseinfo.Platform) []Use {
	known := slices.Clone(chart.SkippedImages)
	for _, img := range slices.Concat(platform.Images, platform.ExtraImages) {
		for _, name := range slices.Concat(img.Tags, img.ByDigest) {
			known = append(known, normalize(name))
		}
	}
	return slices.DeleteFunc(slices.Clone(uses), func(use Use) bool {
		return !use.Required || use.Name != "" && slices.Contains(known, use.Name)
	})
}
