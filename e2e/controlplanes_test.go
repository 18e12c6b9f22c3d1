//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// trio is a cluster of three control planes, of which the first made it, and perhaps a worker.
type trio struct {
	planes []*testnode.Node
	worker *testnode.Node
}

// newTrio brings one up as docs/operator/control-planes.md says. Every control plane's kube-env also gets these
// lines, such as KUBE_MODE. The cluster has no built-ins unless they name some.
func newTrio(t testing.TB, dist string, lines ...string) *trio {
	t.Helper()
	c := &trio{planes: []*testnode.Node{nodeWithBundle(t, dist), nodeWithBundle(t, dist), nodeWithBundle(t, dist)}}
	testnode.Link(c.planes[0], c.planes[1:]...)
	first := controlPlane
	if strings.Contains(strings.Join(lines, "\n"), "KUBE_BUILTINS") {
		first = wholeCluster
	}
	configureNode(c.planes[0], append([]string{first}, lines...)...)
	token := controlPlaneToken(c.planes[0])
	for _, n := range c.planes[1:] {
		configureNode(n, append(joinLines(c.planes[0], token), lines...)...)
	}
	wantMembers(c.planes[0], c.planes...)
	return c
}

// addWorker joins a worker through the first control plane, with these further lines of kube-env.
func (c *trio) addWorker(t testing.TB, dist string, lines ...string) *testnode.Node {
	t.Helper()
	first := c.planes[0].For(t)
	c.worker = nodeWithBundle(t, dist)
	testnode.Link(first, c.worker)
	token := first.Run("hyperkube", "node", "token")
	configureNode(c.worker, append([]string{"KUBERNETES_MASTER_NAME: " + first.IP, "KUBE_JOIN_TOKEN: " + token}, lines...)...)
	first.AwaitReady(c.worker)
	return c.worker
}

// in returns the cluster with its failures reported to t, for use in a subtest.
func (c *trio) in(t *testing.T) *trio {
	view := &trio{}
	for _, n := range c.planes {
		view.planes = append(view.planes, n.For(t))
	}
	if c.worker != nil {
		view.worker = c.worker.For(t)
	}
	return view
}

func controlPlaneToken(n *testnode.Node) string {
	return n.Run("hyperkube", "node", "token", "--control-plane")
}

// joinLines returns the kube-env with which a control plane joins through another.
func joinLines(through *testnode.Node, token string) []string {
	return []string{"KUBERNETES_MASTER: true", "KUBERNETES_MASTER_NAME: " + through.IP, "KUBE_JOIN_TOKEN: " + token}
}

// wantMembers waits until etcd's own client, on one node, lists just these voters and finds each healthy.
func wantMembers(on *testnode.Node, members ...*testnode.Node) {
	var names []string
	for _, n := range members {
		names = append(names, n.Name+",false")
	}
	on.Await("", "sh", "-ec", `test "$(hyperkube etcdctl member list | tr -d ' ' | cut -d, -f3,6 | sort)" = "$(printf '%s\n' "$@" | sort)" ||
		{ hyperkube etcdctl member list; exit 1; }; hyperkube etcdctl endpoint health --cluster`, "sh", strings.Join(names, "\n"))
}
