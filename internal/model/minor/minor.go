// Package minor holds all that a minor version of Kubernetes decides. Supporting the next takes one row of the table.
package minor

import (
	"fmt"
	"slices"
	"strings"
)

// Minor is a minor version of Kubernetes.
type Minor struct {
	// Number is 37 for v1.37.
	Number int
	// Tested is the release that the tests build. A row with none is not supported, and stays for its Removed.
	Tested string
	// Toolchain is the Go that they build it with, whose language version it needs. It is empty where the README's will do.
	Toolchain string
	// Bundled holds, by component, the release that compiles at this version's pins. With none, the component is left out.
	Bundled map[string]string
	// Adapted names those of them that compile only with their adapter, since no release is made for these pins yet.
	Adapted []string
	// MaxChartFile is the size of the largest file that the bundled Helm reads in a chart; 0 for any.
	MaxChartFile int
	// Containerd is the oldest that the kubelet supports on a host; empty for any.
	Containerd string
	// Removed lists what the API server no longer serves from this version on.
	Removed []Removal
}

// Removal is some kinds at one API version.
type Removal struct {
	APIVersion string
	// Kinds is separated by spaces; empty for every kind that no other removal names.
	Kinds string
	// Successor is empty if nothing took their place.
	Successor string
}

func (m Minor) String() string { return fmt.Sprint("v1.", m.Number) }

// Supported returns the versions that hyperpack builds, oldest first.
func Supported() []Minor {
	return slices.DeleteFunc(slices.Clone(table), func(m Minor) bool { return m.Tested == "" })
}

// Range names the supported versions: "v1.35 to v1.38".
func Range() string {
	all := Supported()
	return fmt.Sprint(all[0], " to ", all[len(all)-1])
}

// Of returns the row of a version such as v1.37.3, and whether it is supported.
func Of(version string) (Minor, bool) {
	at := slices.IndexFunc(table, func(m Minor) bool { return m.Tested != "" && strings.HasPrefix(version, m.String()+".") })
	if at < 0 {
		return Minor{}, false
	}
	return table[at], true
}

// RemovalOf returns the removal of a kind, and the minor version that made it. That is 0 for a kind that is still served.
func RemovalOf(apiVersion, kind string) (found Removal, number int) {
	for _, m := range table {
		for _, r := range m.Removed {
			if r.APIVersion == apiVersion && slices.Contains(strings.Fields(r.Kinds), kind) {
				return r, m.Number
			} else if r.APIVersion == apiVersion && r.Kinds == "" {
				found, number = r, m.Number
			}
		}
	}
	return found, number
}
