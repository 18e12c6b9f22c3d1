// Package preupgrade keeps a copy of the cluster's data from before a release is replaced.
//
// A single-member etcd gets a snapshot, which a rollback puts back. One member of several must not go
// back alone, so it gets a backup, which `hyperkube node restore` takes.
package preupgrade

import (
	"context"
	"fmt"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Due reports whether the release with this tag has replaced the node's, and the data has not been copied yet.
func Due(m *machine.Machine, node *state.Node, tag string) bool {
	if !etcd.HasPeers(m) {
		return etcd.Due(m, node, tag)
	}
	return node != nil && node.RunsEtcd() && node.Tag != tag && !node.Snapshotted && m.Exists(etcd.Database(node.EtcdDataDir))
}

// Path returns where the copy goes when the release with this tag is replaced by anything but an installer.
func Path(m *machine.Machine, tag string) string {
	if etcd.HasPeers(m) {
		return BackupOf(tag)
	}
	return etcd.SnapshotOfTag(tag)
}

// Needs returns the room that the copy takes.
func Needs(m *machine.Machine, node *state.Node) ([]etcd.Need, error) {
	if etcd.HasPeers(m) {
		return backupNeeds(m, node)
	}
	return etcd.Needs(m, node.EtcdDataDir, "")
}

// SaveIfDue copies the data of an etcd that is stopped, once for each release that is replaced.
func SaveIfDue(ctx context.Context, m *machine.Machine, tag string) error {
	if !etcd.HasPeers(m) {
		return etcd.SaveIfDue(ctx, m, tag)
	}
	node, err := state.ReadIfAny(m)
	if err != nil || !Due(m, node, tag) {
		return err
	}
	return Backup{From: node.Tag, To: tag}.Do(ctx, m)
}

// BeforeEtcd is SaveIfDue for etcd's unit, which does not start if it fails. The cluster is down meanwhile, so it fails
// only for a new minor version: after that has run, the old release cannot read the data.
func BeforeEtcd(ctx context.Context, m *machine.Machine, release *releaseinfo.Release) error {
	node, err := state.ReadIfAny(m)
	if err != nil {
		m.Notef("warning: etcd's data is not saved: %v", err)
		return nil
	}
	if !Due(m, node, release.Tag) {
		return nil
	}
	// The unit is tried every few seconds, and must not fill the disk each time. A restore's room can be made later.
	needs, err := Needs(m, node)
	if err == nil {
		err = etcd.CheckRoom(needs[:min(len(needs), 1)])
	}
	if err == nil {
		err = SaveIfDue(ctx, m, release.Tag)
	}
	kubernetesSteps, _ := state.MinorSteps(node.Kubernetes, release.Kubernetes)
	etcdSteps, _ := state.MinorSteps(node.Etcd, release.Etcd)
	switch {
	case err == nil:
	case kubernetesSteps > 0 || etcdSteps > 0:
		return fmt.Errorf("etcd does not start on %s until its data from %s is saved, since there would be no way back: %w; "+
			"fix that, or put the older release back", release.Tag, node.Tag, err)
	default:
		m.Notef("warning: etcd starts with no copy of its data, which %s can still read: %v", node.Tag, err)
	}
	return nil
}
