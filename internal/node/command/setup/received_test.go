package setup

import (
	"testing"

	"hyperpack/internal/node/state"
)

func TestAnInstallRemovesTheBundleThatARolloutSent(t *testing.T) {
	n := newNode(t)
	const dir = "/var/lib/hyperkube/rollout/"
	for _, name := range []string{"received", "received.d/bundle", "before-v1.backup"} {
		n.Write(dir+name, "")
	}
	if n.configure(master); len(n.Glob(dir+"*")) != 3 {
		t.Errorf("with no install under way, there remain only %q", n.Glob(dir+"*"))
	}
	n.Write(state.InterruptedMark, "")
	if n.configure(master); len(n.Glob(dir+"*")) != 1 || !n.Exists(dir+"before-v1.backup") {
		t.Errorf("there remain %q", n.Glob(dir+"*"))
	}
}
