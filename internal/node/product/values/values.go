// Package values reads and stores a site's values for the product's charts, and keeps them out of messages.
package values

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
)

// Dir holds a file CHART.yaml for each chart that the site has values for.
const Dir = component.ConfigDir + "/values.d"

// FlagUsage describes the flag --values, whose arguments go to ReadFlags.
const FlagUsage = "make the YAML in `CHART=FILE` the site's values for that chart; may be repeated"

// Set holds values by the name of their chart.
type Set map[string]Values

// File returns the path of a chart's values on a node.
func File(chart string) string { return Dir + "/" + chart + ".yaml" }

// ReadFlags reads the files that arguments of the form CHART=FILE name. Each is read once, so it may be a pipe.
func ReadFlags(arguments []string) (Set, error) {
	given := Set{}
	for _, argument := range arguments {
		chart, file, _ := strings.Cut(argument, "=")
		if file == "" || releaseinfo.CheckChartNames(chart, "default") != nil {
			return nil, errors.New("--values takes CHART=FILE, with the chart's name in lower case, such as --values shop=site.yaml")
		}
		if _, twice := given[chart]; twice {
			return nil, fmt.Errorf("--values names the chart %s twice; put its values in one file", chart)
		}
		text, err := readFile(file)
		// The file's name is left out, in case somebody took the flag for Helm's --set and gave a value.
		if failure := (*fs.PathError)(nil); errors.As(err, &failure) {
			return nil, fmt.Errorf("cannot read the file of --values %s=FILE: %w", chart, failure.Err)
		} else if err != nil {
			return nil, err
		}
		if given[chart], err = Parse(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return given, nil
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Charts returns the names of the charts, sorted.
func (s Set) Charts() []string { return slices.Sorted(maps.Keys(s)) }

// With returns the set with another's values in place of its own, chart by chart.
func (s Set) With(other Set) Set {
	both := Set{}
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

// Write makes these the node's files. Only root can read them.
func (s Set) Write(m *machine.Machine) error {
	for _, chart := range s.Charts() {
		if _, err := m.WriteFile(File(chart), s[chart].Text, 0o600); err != nil {
			return err
		}
	}
	return nil
}
