package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"go.yaml.in/yaml/v3"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// OCIScheme starts the reference of a chart in a registry.
const OCIScheme = "oci://"

// Chart is one entry of the spec's charts. Its paths are as the spec wrote them.
type Chart struct {
	Name, Namespace string
	// Chart is a folder, an archive, an oci:// reference, or a name in Repository.
	Chart, Repository string
	// Version is a version or a range of them; empty for the newest.
	Version string
	// Values are merged in order, and shipped. Each of ExampleValues is only rendered on top of them, to find images.
	Values, ExampleValues []string
	// Images and SkipImages hold names as a runtime looks them up.
	Images, SkipImages []string
}

// IsLocal reports whether the chart is a folder or a file.
func (c Chart) IsLocal() bool { return c.Repository == "" && !strings.HasPrefix(c.Chart, OCIScheme) }

func (s *Spec) readChart(node *yaml.Node) error {
	var c Chart
	files := func(paths *[]string) reader {
		return list(scalar(func(path string) error { *paths = append(*paths, path); return nil }))
	}
	err := fields(map[string]reader{
		"name": text(&c.Name), "namespace": text(&c.Namespace), "chart": text(&c.Chart),
		"repository": text(&c.Repository), "version": text(&c.Version),
		"values": files(&c.Values), "exampleValues": files(&c.ExampleValues),
		"images": imageNames(&c.Images), "skipImages": imageNames(&c.SkipImages),
	})(node)
	if err != nil {
		return err
	} else if c.Name == "" || c.Chart == "" {
		return at(node, errors.New("charts: a chart needs a name and a source, as in {name: shop, chart: charts/shop}"))
	}
	c.Namespace = cmp.Or(c.Namespace, c.Name)
	if err := s.checkChart(&c); err != nil {
		return at(node, fmt.Errorf("charts: %s: %w", c.Name, err))
	}
	s.Charts = append(s.Charts, c)
	return nil
}

func imageNames(names *[]string) reader {
	return list(scalar(func(text string) error {
		named, err := reference.ParseDockerRef(text)
		if err != nil {
			return fmt.Errorf("%q is not an image name such as example.com/app:v1", text)
		}
		*names = append(*names, named.String())
		return nil
	}))
}

func (s *Spec) checkChart(c *Chart) error {
	if err := releaseinfo.CheckChartNames(c.Name, c.Namespace); err != nil {
		return err
	}
	if slices.ContainsFunc(s.Charts, func(other Chart) bool { return other.Name == c.Name }) {
		return errors.New("another chart has that name; rename one")
	}
	if i := slices.IndexFunc(c.Images, func(name string) bool { return slices.Contains(c.SkipImages, name) }); i >= 0 {
		return fmt.Errorf("%s is in both images and skipImages; take it out of one", c.Images[i])
	}
	c.Repository = strings.TrimRight(c.Repository, "/")
	if strings.HasPrefix(c.Repository, OCIScheme) && !strings.Contains(c.Chart, "://") {
		c.Chart, c.Repository = c.Repository+"/"+c.Chart, ""
	}
	switch {
	case c.Repository != "" && strings.ContainsAny(c.Chart, "/:"):
		return fmt.Errorf("beside repository, chart is a name in that repository, and %q is not", c.Chart)
	case c.Repository != "":
		return CheckRepository(c.Repository)
	case !c.IsLocal():
		written := strings.ReplaceAll(strings.TrimPrefix(c.Chart, OCIScheme), "+", "_")
		named, err := reference.ParseNormalizedNamed(written)
		if err != nil || !strings.Contains(written, "/") {
			return errors.New("chart is not a reference such as oci://registry.example.com/charts/shop")
		} else if c.Version != "" && !reference.IsNameOnly(named) {
			return errors.New("its version is given twice, in chart and in version; remove one")
		}
	case strings.Contains(c.Chart, "://"):
		return errors.New("chart is a folder, a .tgz or an oci:// reference; for a chart repository, write {chart: NAME, repository: URL}")
	case c.Version != "":
		return errors.New("a folder or an archive has the version that its Chart.yaml gives; remove version, or add repository")
	}
	return nil
}

// CheckRepository refuses what is not the URL of a chart repository, or holds a password. The lock and the release record it.
func CheckRepository(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http"):
		return errors.New("the repository is not a URL such as https://charts.example.com")
	case parsed.User != nil || parsed.RawQuery != "":
		return fmt.Errorf("the repository's URL holds credentials or a query, which the release would record; "+
			"remove them, and store the credentials for %s as for a registry", parsed.Host)
	}
	return nil
}

// addHelm gives a spec with charts the component that installs them.
func (s *Spec) addHelm() {
	if len(s.Charts) == 0 || s.Has(component.Helm) {
		return
	}
	names := append(s.ComponentNames(), component.Helm)
	s.Components = slices.DeleteFunc(s.KnownComponents(), func(c component.Component) bool { return !slices.Contains(names, c.Name) })
}
