// Package values reads and writes a site's values for the product's charts, and keeps them out of messages.
package values

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// Dir holds a file CHART.yaml for each chart that the site has values for.
const Dir = component.ConfigDir + "/values.d"

// FlagUsage describes the flag --values, whose arguments go to ReadFlags.
const FlagUsage = "make the YAML in `CHART=FILE` the site's values for that chart; may be repeated"

// Set holds the text of a values file for each chart.
type Set map[string][]byte

// File returns the path of a chart's values on a node.
func File(chart string) string { return Dir + "/" + chart + ".yaml" }

// ReadFlags reads the files that arguments of the form CHART=FILE name. Each is read once, so it may be a pipe.
func ReadFlags(arguments []string) (Set, error) {
	given := Set{}
	for _, argument := range arguments {
		chart, file, _ := strings.Cut(argument, "=")
		if chart == "" || file == "" || strings.ContainsAny(chart, "/.") {
			// The argument is not quoted, since it may be a value itself.
			return nil, errors.New("--values takes CHART=FILE, such as --values shop=site.yaml")
		}
		if _, twice := given[chart]; twice {
			return nil, fmt.Errorf("--values names the chart %s twice; put its values in one file", chart)
		}
		text, err := readFile(file)
		if err != nil {
			return nil, fmt.Errorf("--values for %s: %w", chart, err)
		}
		given[chart] = text
	}
	return given, nil
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 1<<20+1))
}

// Write makes these the node's files. Only root can read them.
func (s Set) Write(m *machine.Machine) error {
	for _, chart := range slices.Sorted(maps.Keys(s)) {
		if _, err := m.WriteFile(File(chart), s[chart], 0o600); err != nil {
			return err
		}
	}
	return nil
}
