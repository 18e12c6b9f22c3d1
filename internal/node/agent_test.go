package node

import (
	"path/filepath"
	"testing"
)

// With a kubeconfig that is not there, no agent starts on this machine.
func TestTheAgentsFlags(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	with := func(flags ...string) []string {
		return append([]string{"agent", "--kubeconfig", absent, "--node=a", "--pod-ranges=10.244.0.0/16,fd00::/48"}, flags...)
	}
	wantRun(t, 2, "--node and --pod-ranges", with("--node=")...)
	wantRun(t, 2, `vxlan, routes or none, not "gre"`, with("--network=gre")...)
	wantRun(t, 2, `--service-ranges: "10.96.0.0" is not a range`, with("--service-ranges=10.96.0.0")...)
	wantRun(t, 2, "--tunnel-port must be", with("--tunnel-port=0")...)
	wantRun(t, 2, "--period must be above zero", with("--period=0")...)
	wantRun(t, 2, "--health must be a loopback address", with("--health=:10244")...)
	wantRun(t, 1, "reading "+absent, with("--of-a-later-release=1")...)
}
