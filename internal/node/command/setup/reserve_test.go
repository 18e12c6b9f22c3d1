package setup

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/treetest"
)

func TestOnlyANewNodeReserves(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Write("/proc/meminfo", "MemTotal:        3900000 kB\nMemFree: 1 kB\n")
	want := func(reserves bool) {
		t.Helper()
		config := n.Text(component.KubeletConfigFile)
		if strings.Contains(config, "memory: 512Mi") != reserves || strings.Contains(config, "shutdown") != reserves ||
			n.Exists(render.LogindFile) != reserves {
			t.Errorf("want %t:\n%s", reserves, config)
		}
	}
	n.configure(master)
	want(true)
	n.Unpack(treetest.Release("v1.37.3"))
	n.configure(master)
	want(true)
	// An earlier release's record has no such field.
	n.check(state.UpdateNode(n.Machine, func(node *state.Node) { node.Reserves = false }))
	for range 2 {
		n.configure(master)
		want(false)
	}
}
