package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

func (c cluster) isControlPlane(node corev1.Node) bool {
	// The node that rolls out is one, whatever its labels say.
	_, labelled := node.Labels[kube.ControlPlaneLabel]
	return labelled || node.Name == c.own
}

func (c cluster) leadsEtcd(node corev1.Node) bool {
	return slices.ContainsFunc(c.members, func(member members.Member) bool {
		return member.Leader && slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
			return a.Address == member.Host()
		})
	})
}

func (q Request) skips(node corev1.Node) bool { return slices.Contains(q.Skip, node.Name) }

// shownOn reports whether the Node's label names the release. Set-up sets it last, on a node that works.
func (q Request) shownOn(node corev1.Node) bool {
	return node.Labels[kube.ReleaseLabel] == kube.ReleaseLabelValue(q.Tag)
}

// minorSteps returns how many minor versions the node has to go.
func (q Request) minorSteps(node corev1.Node) (int, error) {
	return state.MinorSteps(node.Status.NodeInfo.KubeletVersion, q.Kubernetes)
}

// order returns the nodes to go through, or refuses a rollout that could not reach its end.
func (q Request) order(c cluster) ([]corev1.Node, error) {
	for _, name := range q.Skip {
		if !slices.ContainsFunc(c.nodes, func(node corev1.Node) bool { return node.Name == name }) {
			return nil, fmt.Errorf("--skip names %q, which is not in `kubectl get nodes`", name)
		}
	}
	if q.Charts && slices.Contains(q.Skip, c.own) {
		return nil, fmt.Errorf("%s applies the charts, so it cannot be skipped; run this on another control plane", c.own)
	}
	if q.Back {
		return q.backOrder(c), q.checkVersions(c)
	}
	nodes := slices.DeleteFunc(slices.Clone(c.nodes), q.skips)
	for _, node := range nodes {
		if arch := node.Status.NodeInfo.Architecture; q.Bundles[arch].ID == "" && q.Current {
			return nil, fmt.Errorf("%s is an %s machine, and this node is not; add --skip %[1]s", node.Name, arch)
		} else if q.Bundles[arch].ID == "" {
			return nil, fmt.Errorf("%s is an %s machine; also name hyperkube-linux-%[2]s.tar.zst, or add --skip %[1]s", node.Name, arch)
		}
	}
	rank := func(node corev1.Node) int {
		return slices.Index([]bool{
			c.isControlPlane(node) && q.shownOn(node),
			node.Name == c.own && !c.leadsEtcd(node),
			c.isControlPlane(node) && !c.leadsEtcd(node),
			// With the leader last, leadership moves only once.
			c.isControlPlane(node),
			true,
		}, true)
	}
	slices.SortFunc(nodes, func(a, b corev1.Node) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name))
	})
	return nodes, q.checkVersions(c)
}

// backOrder has the workers first and this node last, so that its previous release stays the one to go to.
func (q Request) backOrder(c cluster) []corev1.Node {
	rank := func(node corev1.Node) int {
		return slices.Index([]bool{!c.isControlPlane(node), node.Name != c.own, true}, true)
	}
	nodes := slices.DeleteFunc(slices.Clone(c.nodes), q.skips)
	slices.SortFunc(nodes, func(a, b corev1.Node) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name))
	})
	return nodes
}

// checkVersions holds every node to the skew that Kubernetes allows.
func (q Request) checkVersions(c cluster) error {
	for _, node := range c.nodes {
		runs := node.Status.NodeInfo.KubeletVersion
		steps, err := q.minorSteps(node)
		switch {
		case q.skips(node) && c.isControlPlane(node) && steps != 0:
			return fmt.Errorf("the control-plane node %s runs %s, and cannot be skipped on the way to another minor version",
				node.Name, runs)
		case q.skips(node):
			if err := state.CheckSkew(q.Kubernetes, runs); err != nil {
				return fmt.Errorf("%s cannot be skipped: %w", node.Name, err)
			}
		case err != nil:
			return fmt.Errorf("%[1]s reports no version; delete that Node, or add --skip %[1]s", node.Name)
		case steps > 1:
			return fmt.Errorf("%s runs %s, and %s skips a minor version; roll out each in turn", node.Name, runs, q.Kubernetes)
		case steps < 0:
			return fmt.Errorf("%s runs %s, and a rollout does not go back a minor version; "+
				"`hyperkube node restore FILE` takes a cluster back to a backup", node.Name, runs)
		}
	}
	return nil
}

// checkHealth refuses to take a node from a cluster that already lacks one.
func (q Request) checkHealth(c cluster) error {
	for _, member := range c.members {
		switch name := member.Label(); {
		case member.Learner:
			return fmt.Errorf("%[1]s is still joining etcd; let it finish, or run `hyperkube node remove %[1]s`", name)
		case member.Problem != "":
			return fmt.Errorf("etcd on %[1]s %[2]s; bring it back, or run `hyperkube node remove %[1]s`", name, member.Problem)
		case len(member.Status.Errors) > 0:
			return fmt.Errorf("etcd on %s reports %q; see `hyperkube etcdctl alarm list`", name, member.Status.Errors)
		}
	}
	for _, node := range c.nodes {
		if err := kube.NotReady(&node); err != nil && !q.skips(node) {
			return fmt.Errorf("%[1]s is %[2]w; fix it, or add --skip %[1]s", node.Name, err)
		}
	}
	return nil
}

// drains reports whether a node's pods must leave before its kubelet changes. Those of an only node have nowhere to go.
func (q Request) drains(c cluster, node corev1.Node) bool {
	steps, _ := q.minorSteps(node)
	return steps != 0 && len(c.nodes) > 1
}
