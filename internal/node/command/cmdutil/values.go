package cmdutil

import (
	"fmt"
	"slices"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/product/values"
)

// CheckValuesFor refuses values for a chart that the release does not have.
func CheckValuesFor(release *releaseinfo.Release, given values.Set) error {
	var names []string
	for _, chart := range release.Charts {
		names = append(names, chart.Name)
	}
	for _, name := range given.Charts() {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--values names the chart %s, and the charts of %s are %q", name, release.Name(), names)
		}
	}
	return nil
}
