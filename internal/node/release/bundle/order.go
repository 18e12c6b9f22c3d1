package bundle

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"hyperpack/internal/model/releaseinfo"
)

// target is one release for one architecture, and every file that installs it.
type target struct {
	*Bundle
	files []Opened
}

func (t target) hasDeltaFrom(id string) bool {
	return slices.ContainsFunc(t.files, func(file Opened) bool { return file.BaseID() == id })
}

// sortTargets puts the releases of one architecture in order. A delta follows its base, and otherwise versions decide.
func sortTargets(files []Opened) (sorted []target, _ error) {
	var left []target
	for _, file := range files {
		if i := slices.IndexFunc(left, func(t target) bool { return t.ID == file.ID }); i >= 0 {
			left[i].files = append(left[i].files, file)
		} else {
			left = append(left, target{file.Bundle, []Opened{file}})
		}
	}
	for len(left) > 0 {
		ready := slices.DeleteFunc(slices.Clone(left), func(t target) bool {
			return slices.ContainsFunc(left, func(base target) bool { return base.ID != t.ID && t.hasDeltaFrom(base.ID) })
		})
		if len(ready) == 0 {
			return nil, fmt.Errorf("the deltas go in a circle, both to and from %s; leave out those that go back", left[0].Release.Name())
		}
		first := slices.MinFunc(ready, func(a, b target) int { return compareReleases(a.Release, b.Release) })
		for _, other := range ready {
			if other.ID != first.ID && compareReleases(first.Release, other.Release) >= 0 {
				return nil, fmt.Errorf("cannot tell which comes first, %s in %s or %s in %s; name one at a time",
					first.Release.Name(), first.files[0].Source, other.Release.Name(), other.files[0].Source)
			}
		}
		sorted = append(sorted, first)
		left = slices.DeleteFunc(left, func(t target) bool { return t.ID == first.ID })
	}
	return sorted, nil
}

// compareReleases goes by the product's version, and then by that of Kubernetes. It returns 0 if they do not tell.
func compareReleases(a, b *releaseinfo.Release) int {
	if a.Product != nil && b.Product != nil && a.Product.Name == b.Product.Name && a.Product.Version != b.Product.Version {
		return compareVersions(a.Product.Version, b.Product.Version)
	}
	if a.Version != b.Version {
		return compareVersions(a.Version, b.Version)
	}
	return cmp.Compare(a.Revision, b.Revision)
}

var digits = regexp.MustCompile(`[0-9]+`)

// compareVersions knows semantic versions, and any two that differ only in their numbers, such as 2027.9 and 2027.10.
func compareVersions(a, b string) int {
	if parsed, err := version.ParseSemantic(a); err == nil {
		if order, err := parsed.Compare(b); err == nil && order != 0 {
			return order
		}
	}
	// 2.1 comes before 2.1.1, but nothing says that 2.1 comes before 2.1-beta.
	shape := func(v string) string { return strings.TrimRight(digits.ReplaceAllString(v, "0"), "0.") }
	if shape(a) != shape(b) {
		return 0
	}
	return slices.CompareFunc(digits.FindAllString(a, -1), digits.FindAllString(b, -1), func(x, y string) int {
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
	})
}
