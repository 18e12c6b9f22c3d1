package etcd

import (
	"crypto/rand"
	"fmt"
	"strings"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"hyperpack/internal/model/etcdrestore"
)

// restoreBackup makes a new data folder from a snapshot that a running etcd gave.
func restoreBackup(request etcdrestore.Request) error {
	saved, err := inspectFile(request.Snapshot)
	if err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	member := request.Member
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: request.Snapshot, OutputDataDir: request.Output,
		Name: member.Name, PeerURLs: member.PeerURLs,
		InitialCluster: member.Name + "=" + strings.Join(member.PeerURLs, ","+member.Name+"="),
		// It gives the cluster a new ID, so that a member of the old one cannot mistake it for its own.
		InitialClusterToken: rand.Text(),
		RevisionBump:        uint64(request.Revision(saved.reached) - saved.newest), MarkCompacted: true,
	})
}
