package charts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"go.yaml.in/yaml/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"hyperpack/internal/lib/strictyaml"
)

// This file refuses damage that Helm would misread without a word. A node would then install it, signed.

// maxUnpacked is above the 100 MiB of files that Helm takes from an archive.
const maxUnpacked = 256 << 20

// checkGzip reads an archive to its checksum. Helm stops at the last file.
func checkGzip(archive []byte) error {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return errors.New("not a chart's archive, such as `helm package` makes: it is empty, or not compressed with gzip")
	}
	// Some tar programs pad an archive with zeros.
	plain.Multistream(false)
	if _, err := io.Copy(io.Discard, io.LimitReader(plain, maxUnpacked)); err != nil {
		return fmt.Errorf("the archive is cut short or damaged: %w; fetch or pack it again", err)
	}
	return nil
}

// checkFiles looks at the default values and the packed dependencies of a chart, and of those below it.
func checkFiles(c *chart.Chart) error {
	for _, file := range c.Raw {
		var err error
		var values yaml.Node
		if packed, _ := path.Match("charts/[^_.]*.tgz", file.Name); packed {
			err = checkGzip(file.Data)
		} else if file.Name == chartutil.ValuesfileName && yaml.Unmarshal(file.Data, &values) == nil {
			err = checkIndents(&values)
		}
		if err != nil {
			return fmt.Errorf("%s/%s: %w", c.ChartFullPath(), file.Name, err)
		}
	}
	for _, inner := range c.Dependencies() {
		if err := checkFiles(inner); err != nil {
			return err
		}
	}
	return nil
}

// checkIndents refuses a key that is indented with what only looks like spaces. YAML takes those for part of its name.
func checkIndents(node *yaml.Node) error {
	for i, child := range node.Content {
		if name := strings.TrimLeft(child.Value, strictyaml.Invisible); node.Kind == yaml.MappingNode && i%2 == 0 && child.Style == 0 && name != child.Value {
			return fmt.Errorf("the key %.40q has a no-break space or an invisible character before it; type the line again", strings.TrimSpace(name))
		}
		if err := checkIndents(child); err != nil {
			return err
		}
	}
	return nil
}

// checkIgnoreFile refuses a .helmignore of which no line would match, so that the files it lists would be shipped.
func checkIgnoreFile(dir string) error {
	name := filepath.Join(dir, ignore.HelmIgnore)
	// Helm reports a file that it cannot read.
	text, _ := os.ReadFile(name)
	if bytes.IndexByte(text, 0) >= 0 || bytes.Count(bytes.TrimSpace(text), []byte("\r")) > bytes.Count(text, []byte("\n")) {
		return fmt.Errorf("%s is UTF-16 or has no line feeds, so the files that it lists would be shipped; save it as UTF-8, with LF or CRLF", name)
	}
	return nil
}

// checkValues refuses a vendor's values file from which Helm would drop something.
func checkValues(text string) error {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		// Helm's own parser reports bad syntax.
		if decoder.Decode(&document) != nil {
			return nil //nolint:nilerr // See above.
		}
		if err := strictyaml.Check(document.Content[0]); err != nil {
			return err
		}
	}
}
