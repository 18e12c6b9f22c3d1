package setup

import (
	"strings"
	"testing"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

func TestPreflightRefusesADoomedHostUnlessTheNodeIsBeingFixed(t *testing.T) {
	type node = *runningnode.Node
	atBoot := func(n node) {
		// That is how the fake keeps a unit activating.
		n.Crashes[strings.TrimSuffix(installtree.ConfigureUnit, ".service")] = ""
		n.Systemctl("start", installtree.ConfigureUnit)
	}
	for name, each := range map[string]struct {
		change         func(node)
		fresh, refused bool
	}{
		"by hand":         {func(node) {}, false, true},
		"at first boot":   {atBoot, true, true},
		"at a later boot": {atBoot, false, false},
		"amid an install": {func(n node) { n.Write(state.InterruptedMark, "") }, false, false},
	} {
		n := runningnode.New(t, "")
		n.Write("/proc/swaps", "Filename\n/swap\n")
		n.Delete("/usr/lib/cni")
		n.Delete("/usr/libexec/hyperkube")
		each.change(n)
		w := wantOf(n)
		if each.fresh {
			w.Before = nil
		}
		actions, err := phaseNamed("preflight").decide(t.Context(), n.Machine, w)
		n.Must(n.Apply(t.Context(), actions...))
		said := n.Said()
		if err != nil {
			said = err.Error()
		}
		if (err != nil) != each.refused || !strings.Contains(said, "swapoff") || !strings.Contains(said, "containernetworking-plugins") {
			t.Errorf("%s: refused is %t, with %q", name, err != nil, said)
		}
	}
}
