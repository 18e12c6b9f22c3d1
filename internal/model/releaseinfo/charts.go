package releaseinfo

import (
	"fmt"
	"regexp"
	"strings"
)

// MaxChartSize limits a chart's archive, and its values. It is the most that every installer takes of such a file.
const MaxChartSize = 16 << 20

// Chart is a Helm chart that the release installs. Its archive and the vendor's values are files
// beside an installed release.json, since they may hold secrets.
type Chart struct {
	// Name is the name of the Helm release, and Namespace is where that is installed.
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Chart, Version and AppVersion are the name and the versions in Chart.yaml.
	Chart      string `json:"chart"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
	// Source is the oci:// reference or the repository's URL. It is empty for a folder or a file.
	Source string `json:"source,omitempty"`
	// SHA256 is the digest of the archive, which holds the dependencies too. ValuesSHA256 is that of the values.
	SHA256       string `json:"sha256"`
	ValuesSHA256 string `json:"valuesSHA256"`
	// Dependencies lists the charts inside it, at any depth.
	Dependencies []ChartDependency `json:"dependencies,omitempty"`
	// Images holds the chart's images that the release carries, sorted, by the names that a runtime looks up.
	Images []string `json:"images,omitempty"`
	// SkippedImages holds the names that the spec says not to carry. A container may use them.
	SkippedImages []string `json:"skippedImages,omitempty"`
}

// ChartDependency is a chart inside another.
type ChartDependency struct {
	Chart   string `json:"chart"`
	Version string `json:"version"`
}

const chartPrefix = "chart-"

// ArchiveName is the chart's archive, in the folder of an installed release.json.
func (c Chart) ArchiveName() string { return chartPrefix + c.Name + ".tgz" }

// ValuesName is the file of the vendor's values, beside the archive. Every chart has one.
func (c Chart) ValuesName() string { return chartPrefix + c.Name + ".values.yaml" }

// Path is where a release folder holds the chart's archive.
func (c Chart) Path() string { return "charts/" + c.Name + ".tgz" }

// IsChartFile reports whether a file's name is that of a chart's archive or values, which only root may read.
func IsChartFile(name string) bool { return strings.HasPrefix(name, chartPrefix) }

var (
	labelPattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// CheckChartNames refuses a name that Helm would not give a release, or Kubernetes a namespace.
func CheckChartNames(name, namespace string) error {
	const advice = "lower-case letters, digits and inner hyphens"
	if len(name) > 53 || !labelPattern.MatchString(name) {
		return fmt.Errorf("the chart name %q is invalid: use up to 53 %s", name, advice)
	}
	if len(namespace) > 63 || !labelPattern.MatchString(namespace) {
		return fmt.Errorf("the namespace %q is invalid: use up to 63 %s", namespace, advice)
	}
	return nil
}

// checkCharts refuses names that could lead out of a folder, or be taken for a flag.
func checkCharts(charts []Chart) error {
	seen := map[string]bool{}
	for _, c := range charts {
		if err := CheckChartNames(c.Name, c.Namespace); err != nil {
			return err
		}
		if seen[c.Name] || !sha256Pattern.MatchString(c.SHA256) || !sha256Pattern.MatchString(c.ValuesSHA256) {
			return fmt.Errorf("it lists the chart %s twice, or without its digests", c.Name)
		}
		seen[c.Name] = true
	}
	return nil
}
