package node

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/testkit/runningnode"
)

func TestStatusCheckAndMonitorTellByTheirExitStatus(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	want := func(status int, printed string, arguments ...string) {
		t.Helper()
		var output strings.Builder
		got := run(cmdutil.WithMachine(t.Context(), n.Machine), arguments, strings.NewReader(""), &output, &output)
		if got != status || !strings.Contains(output.String(), printed) {
			t.Errorf("%q: status %d, want %d and %q:\n%s", arguments, got, status, printed, &output)
		}
	}
	want(0, "control plane, in units mode", "status")
	want(0, `"healthy": true`, "status", "--json")

	n.Crashes[component.Scheduler] = "Error: no such profile"
	want(1, "kube-scheduler keeps exiting: Error: no such profile", "status")
	want(1, "fail  crash loops     kube-scheduler keeps exiting", "check")
	want(1, `"check": "crash loops"`, "check", "--json")

	want(2, "must be above zero", "monitor", "--failures=0")
	n.Delete("/var/lib/hyperkube")
	want(1, "this node is not set up", "monitor")
}
