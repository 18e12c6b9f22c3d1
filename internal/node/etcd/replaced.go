package etcd

import (
	"context"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Due reports whether the node's release was replaced by the one with this tag, by a package or the
// like, and its data has not been saved yet. An installer that has written InterruptedMark saves the data itself,
// and one member of several could not go back to it.
func Due(m *machine.Machine, node *state.Node, tag string) bool {
	return node != nil && node.RunsEtcd() && node.Tag != tag && !node.Snapshotted &&
		m.Exists(Member(node.EtcdDataDir)) && !m.Exists(state.InterruptedMark) && !HasPeers(m)
}

// SaveIfDue saves the data of an etcd that is stopped, once for each release that is replaced. Both
// set-up and etcd's unit do it, since at boot either may come first.
func SaveIfDue(ctx context.Context, m *machine.Machine, tag string) error {
	node, err := state.ReadIfAny(m)
	if err != nil || !Due(m, node, tag) {
		return err
	}
	snapshot := SnapshotOfTag(node.Tag)
	if err := m.Apply(ctx, Save{DataDir: node.EtcdDataDir, Snapshot: snapshot}); err != nil {
		return err
	}
	if err := state.UpdateNode(m, func(node *state.Node) { node.Snapshotted = true }); err != nil {
		return err
	}
	// If this release is an older one, its snapshot may be needed for the rollback.
	return prune(m, tagPrefix+"*", snapshot, SnapshotOfTag(tag))
}
