//go:build e2e

package testnode

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// ProcessorTime returns what all of the node's processes have used since it booted, also those that have ended.
func (n *Node) ProcessorTime() time.Duration {
	n.t.Helper()
	for _, group := range n.cgroups() {
		for _, counter := range []struct{ file, prefix, unit string }{{"cpuacct.usage", "", "ns"}, {"cpu.stat", "usage_usec ", "us"}} {
			text, _ := os.ReadFile(filepath.Join(group.Dir, counter.file))
			first, _, _ := strings.Cut(string(text), "\n")
			if used, err := time.ParseDuration(strings.TrimPrefix(first, counter.prefix) + counter.unit); err == nil {
				return used
			}
		}
	}
	check(n.t, errors.New("no cgroup of the node counts its processor time"))
	return 0
}
