//go:build e2e

package conformance

import (
	"os"
	"strings"
	"testing"
)

// limits are the only grounds on which a test is left out. Each holds only on a machine that has the lack.
var limits = []struct {
	// tests is a part of the name of each test that cannot run.
	tests, reason string
	holds         func(*testing.T) bool
}{
	{"[Feature:SCTPConnectivity]", "the host's kernel has no SCTP loaded, and test nodes share it", lacksSCTP},
}

func lacksSCTP(t *testing.T) bool {
	protocols, err := os.ReadFile("/proc/net/protocols")
	must(t, err)
	return !strings.Contains(string(protocols), "\nSCTP")
}

// excuses returns the reason for each of the named tests that this machine cannot run.
func excuses(t *testing.T, names []string) map[string]string {
	reasons := map[string]string{}
	for _, limit := range limits {
		for _, name := range names {
			if strings.Contains(name, limit.tests) && limit.holds(t) {
				reasons[name] = limit.reason
			}
		}
	}
	return reasons
}
