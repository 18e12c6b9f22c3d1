package condition

import (
	"errors"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func TestAKubeletThatCannotDelayAShutdownIsNamed(t *testing.T) {
	n := runningnode.New(t, "")
	n.Installed["systemd-inhibit"] = func(machine.Command) (string, error) { return "", errors.New("failed to connect to bus") }
	dropIn := component.KubeletDropInDir + "/50-shutdown.conf"
	n.Write(dropIn, "shutdownGracePeriod: 0s\n")
	if line := found(t, n.Machine)["shutdown"]; line != "" {
		t.Errorf("with no period: %s", line)
	}
	n.Write(dropIn, "shutdownGracePeriod: 1m\n")
	wantFinding(n, "shutdown", "warn: pods get no time to stop at a shutdown, since systemd-logind does not answer")
	n.Installed["systemd-inhibit"] = fakenode.Prints("No inhibitors.\n")
	wantFinding(n, "shutdown", "warn: pods get no time to stop at a shutdown, since the kubelet has no lock")
	n.Installed["systemd-inhibit"] = fakenode.Prints("WHO UID USER PID COMM WHAT\nkubelet 0 root 7 kubelet shutdown\n")
	wantFinding(n, "shutdown", "ok: it waits up to 1m0s")
}
