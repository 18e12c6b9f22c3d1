//go:build e2e

package conformance

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/mod/semver"
)

// excuses returns the reason for each of the named tests that this machine cannot run. Its table has the only
// grounds on which a test is left out.
func excuses(t *testing.T, tested subject, names []string) map[string]string {
	protocols, err := os.ReadFile("/proc/net/protocols")
	must(t, err)
	limits := []struct {
		// tests is a part of the name of each test that cannot run while the limit holds.
		tests, reason string
		holds         bool
	}{
		{
			"[Feature:SCTPConnectivity]", "the host's kernel, which test nodes share, has no SCTP loaded",
			!strings.Contains(string(protocols), "\nSCTP"),
		},
		{
			"ImageVolume", "containerd mounts an image as a volume only from 2.1 on",
			semver.Compare(tested.containerd, "v2.1.0") < 0,
		},
	}
	reasons := map[string]string{}
	for _, limit := range limits {
		for _, name := range names {
			if limit.holds && strings.Contains(name, limit.tests) {
				reasons[name] = limit.reason
			}
		}
	}
	return reasons
}
