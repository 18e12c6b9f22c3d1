// Package charts turns a spec's charts into what a release carries: an archive with its dependencies,
// the vendor's values, and the images that rendering shows.
package charts

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/spec"
)

// Packer packs the charts of one spec, in their order.
type Packer struct {
	Spec  *spec.Spec
	Cache *cache.Cache
	// Remote reaches registries, and Transport chart repositories.
	Remote    []remote.Option
	Transport http.RoundTripper
	Offline   bool
	Progress  progress.Reporter
	// Locked holds the pins to keep. Repin accepts an archive that has changed since.
	Locked []Pin
	Repin  bool

	pins    []Pin
	indexes map[string]*index
	// apis holds what the CRDs of the charts so far add to a cluster.
	apis []string
}

// Packed is a chart as a release carries it.
type Packed struct {
	// Chart lacks its images, which are known once they are pinned.
	releaseinfo.Chart
	Archive, Values []byte
	Uses            []chartimages.Use
	// Warnings are for the vendor.
	Warnings []string
}

// Pins returns what the charts so far took from outside, sorted.
func (p *Packer) Pins() []Pin {
	return slices.SortedFunc(slices.Values(p.pins), func(a, b Pin) int { return strings.Compare(a.String(), b.String()) })
}

// Pack fetches a chart and its dependencies, and renders it.
func (p *Packer) Pack(ctx context.Context, c spec.Chart) (*Packed, error) {
	packed := &Packed{Chart: releaseinfo.Chart{Name: c.Name, Namespace: c.Namespace, SkippedImages: c.SkipImages}}
	var err error
	if c.IsLocal() {
		packed.Archive, err = p.local(ctx, c.Chart)
	} else {
		from := origin{repository: c.Repository, name: c.Chart, wanted: c.Version}
		if packed.Source = c.Repository; c.Repository == "" {
			from = splitReference(c.Chart, c.Version)
			packed.Source = from.source()
		}
		packed.Archive, err = p.download(ctx, from)
	}
	if err != nil {
		return nil, err
	}
	if err := p.check(packed); err != nil {
		return nil, err
	}
	values, err := p.readValues(c.Values...)
	if err != nil {
		return nil, err
	}
	if packed.Values, err = yaml.Marshal(values); err != nil {
		return nil, err
	} else if len(packed.Values) > releaseinfo.MaxChartSize {
		return nil, fmt.Errorf("its values are larger than the limit of %d MiB", releaseinfo.MaxChartSize>>20)
	}
	packed.SHA256, packed.ValuesSHA256 = sum(packed.Archive), sum(packed.Values)
	return packed, p.findImages(ctx, c, packed, values)
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func load(archive []byte) (*chart.Chart, error) {
	if err := checkGzip(archive); err != nil {
		return nil, err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("not a chart's archive, such as `helm package` makes: %w", err)
	}
	return loaded, nil
}

// Describe returns what an archive says of itself, and its Chart.yaml as JSON.
func Describe(archive []byte) (described releaseinfo.Chart, metadata []byte, err error) {
	loaded, err := load(archive)
	if err != nil {
		return described, nil, err
	}
	describe(&described, loaded)
	metadata, err = json.Marshal(loaded.Metadata)
	return described, metadata, err
}

func describe(into *releaseinfo.Chart, c *chart.Chart) {
	into.Chart, into.Version, into.AppVersion, into.Dependencies = c.Name(), c.Metadata.Version, c.AppVersion(), dependenciesOf(c)
}

// check fills in what Chart.yaml says, and refuses a chart that Helm would not install on this Kubernetes.
func (p *Packer) check(packed *Packed) error {
	if len(packed.Archive) > releaseinfo.MaxChartSize {
		return fmt.Errorf("its archive is larger than the limit of %d MiB; list what it does not need in .helmignore",
			releaseinfo.MaxChartSize>>20)
	}
	loaded, err := load(packed.Archive)
	if err != nil {
		return err
	}
	if err := checkFiles(loaded); err != nil {
		return err
	}
	describe(&packed.Chart, loaded)
	switch about := loaded.Metadata; {
	case about.APIVersion != chart.APIVersionV1 && about.APIVersion != chart.APIVersionV2:
		return fmt.Errorf("its Chart.yaml has the apiVersion %q; use v2", about.APIVersion)
	case about.Type == "library":
		return errors.New("it is a library chart, which cannot be installed; make it a dependency of another")
	case about.KubeVersion != "" && !chartutil.IsCompatibleRange(about.KubeVersion, p.Spec.Kubernetes):
		return fmt.Errorf("it needs Kubernetes %s, and the spec has %s; choose another version of one of them",
			about.KubeVersion, p.Spec.Kubernetes)
	}
	return checkFileSizes(loaded, p.Spec.Minor())
}

// checkFileSizes refuses a file that the Helm of a node would not read, though that of the build does.
func checkFileSizes(c *chart.Chart, version minor.Minor) error {
	for _, file := range c.Raw {
		if version.MaxChartFile > 0 && len(file.Data) > version.MaxChartFile {
			return fmt.Errorf("%s/%s is larger than %d MiB, which the Helm of Kubernetes %s refuses; "+
				"make it smaller, unpack it if it is a dependency, or use a newer Kubernetes", c.ChartFullPath(), file.Name, version.MaxChartFile>>20, version)
		}
	}
	for _, inner := range c.Dependencies() {
		if err := checkFileSizes(inner, version); err != nil {
			return err
		}
	}
	return nil
}

func dependenciesOf(c *chart.Chart) (all []releaseinfo.ChartDependency) {
	for _, inner := range c.Dependencies() {
		all = append(all, releaseinfo.ChartDependency{Chart: inner.Name(), Version: inner.Metadata.Version})
		all = append(all, dependenciesOf(inner)...)
	}
	slices.SortFunc(all, func(a, b releaseinfo.ChartDependency) int {
		return strings.Compare(a.Chart+" "+a.Version, b.Chart+" "+b.Version)
	})
	return slices.Compact(all)
}

// readValues merges files as `helm --values` does: a later one wins.
func (p *Packer) readValues(files ...string) (map[string]any, error) {
	merged := map[string]any{}
	for _, file := range files {
		text, err := spec.ReadText(p.Spec.Path(file), releaseinfo.MaxChartSize)
		if errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("cannot read its values: %w; paths are relative to the spec", err)
		} else if err != nil {
			return nil, fmt.Errorf("cannot read its values: %w", err)
		}
		if strings.ContainsRune(text, utf8.RuneError) {
			return nil, fmt.Errorf("%s has bytes that are not UTF-8, so a value would change; save it as UTF-8", file)
		}
		values, err := loader.LoadValues(strings.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s should hold keys with values: %w", file, spec.SyntaxError([]byte(text), err))
		}
		if err := checkValues(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	return merged, nil
}
