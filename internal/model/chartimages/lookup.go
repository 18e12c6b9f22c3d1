package chartimages

import (
	"slices"

	"hyperpack/internal/model/releaseinfo"
)

// Lookup returns the platform's image that a runtime finds under a Use's Name.
func Lookup(platform *releaseinfo.Platform, name string) (releaseinfo.Image, bool) {
	for _, img := range slices.Concat(platform.Images, platform.ExtraImages) {
		if name != "" && slices.ContainsFunc(slices.Concat(img.Tags, img.ByDigest), func(own string) bool { return Normalize(own) == name }) {
			return img, true
		}
	}
	return releaseinfo.Image{}, false
}

// Missing returns the required uses whose image the platform does not carry, unless the chart's spec skips it.
func Missing(uses []Use, chart releaseinfo.Chart, platform *releaseinfo.Platform) []Use {
	return slices.DeleteFunc(slices.Clone(uses), func(use Use) bool {
		_, found := Lookup(platform, use.Name)
		return found || !use.Required || slices.Contains(chart.SkippedImages, use.Name)
	})
}
