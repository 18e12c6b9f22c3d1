package setup

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

// wantOf returns what set-up wants of a node that is as it should be.
func wantOf(n *runningnode.Node) *want {
	slot, err := installed.InUse(n.Machine)
	n.Must(err)
	return &want{Request: Request{Slot: slot, Timeout: time.Minute}, Plan: n.Plan, Node: n.Record, Before: n.Record}
}

func TestTheVerdictIsReadyOnlyWhereAPodWouldWork(t *testing.T) {
	type node = *runningnode.Node
	for _, each := range []struct {
		want, kubeEnv string
		change        func(node)
	}{
		{"node node1 is Ready", "", func(node) {}},
		{"leaves its pods' network to another CNI", "KUBE_BRIDGE: false", func(node) {}},
		{"the kubelet reports v1.36.0, not v1.37.2", "", func(n node) { n.KubeletVersion = "v1.36.0" }},
		{"the node is not Ready: cni plugin not initialized", "", func(n node) { n.Delete("/etc/cni") }},
		{"kube-controller-manager keeps exiting: Error: no", "", func(n node) { n.Crashes[component.ControllerManager] = "Error: no" }},
		{"no pod can start: failed to find plugin\n  Log:    journalctl -u containerd\n  Remedy: install containernetworking-plugins", "",
			func(n node) { n.Crashes[fakenode.SandboxFault] = "failed to find plugin" }},
		{"no pod can start: no runc", "KUBE_BRIDGE: false", func(n node) { n.Crashes[fakenode.SandboxFault] = "no runc" }},
	} {
		n := runningnode.New(t, each.kubeEnv)
		each.change(n)
		w := wantOf(n)
		actions, err := phaseNamed("verdict").decide(t.Context(), n.Machine, w)
		n.Must(err)
		got := w.verdictLine(n.Machine)
		if err := n.Apply(t.Context(), actions...); err != nil {
			got = err.Error()
		}
		changes := slices.ContainsFunc(actions, func(a machine.Action) bool { return a.String() != "" })
		if !strings.Contains(got, each.want) || changes || len(n.Changes) > 0 {
			t.Errorf("want %q and no change, got %q and %q", each.want, got, n.Changes)
		}
	}
}
