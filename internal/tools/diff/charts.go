package diff

import (
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// chartParts shows the values by their digest alone, since they may hold secrets.
func chartParts(s side) map[string]string {
	parts := map[string]string{}
	for _, c := range s.Charts {
		parts[c.Name] = c.Chart + " " + c.Version + " sha256:" + c.SHA256
		parts[c.Name+": namespace"] = c.Namespace
		parts[c.Name+": app version"] = c.AppVersion
		parts[c.Name+": values"] = "sha256:" + c.ValuesSHA256
		for _, inner := range c.Dependencies {
			name := c.Name + ": dependency " + inner.Chart
			parts[name] = strings.TrimSpace(parts[name] + " " + inner.Version)
		}
		for _, name := range c.Images {
			parts[c.Name+": image "+name] = "used"
		}
	}
	return parts
}

// chartOrder lists the charts that both releases have, in the order in which s installs them.
func chartOrder(s, other side) string {
	var names []string
	for _, c := range s.Charts {
		if slices.ContainsFunc(other.Charts, func(o releaseinfo.Chart) bool { return o.Name == c.Name }) {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, ", ")
}

func (r *Report) compareCharts(before, after side) {
	was, is := chartParts(before), chartParts(after)
	was["(order)"], is["(order)"] = chartOrder(before, after), chartOrder(after, before)
	r.Charts = merge([]Change{}, "", was, is)
}
