package monitor

import (
	"context"
	"errors"
	"path"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

func leadRotations(ctx context.Context, m *machine.Machine) error {
	node, err := state.Read(m)
	if err == nil {
		rotation.ControlPlane{Name: node.Name, Members: workingMembers, StoredSecret: storedSecret, AtEnd: backUp}.Keep(ctx, m)
	}
	return err
}

func workingMembers(ctx context.Context, m *machine.Machine) (names []string, err error) {
	if !etcd.HasPeers(m) {
		return nil, nil
	}
	roster, err := members.Survey(ctx, m)
	if problems := roster.Problems(); problems != "" {
		return nil, errors.New(problems + "; start it, or if it is gone, take it out with `hyperkube node remove`")
	}
	for _, member := range roster {
		names = append(names, member.Label())
	}
	return names, err
}

func storedSecret(ctx context.Context, m *machine.Machine, namespace, name string) ([]byte, error) {
	cluster, err := state.ReadCluster(m)
	if err != nil {
		return nil, err
	}
	member, err := etcd.Local(m)
	if err != nil {
		return nil, err
	}
	reader, reads := member.(interface {
		Get(ctx context.Context, key string) ([]byte, error)
	})
	if cluster == nil || !reads {
		return nil, errors.New("etcd cannot be read here; run `hyperkube node configure`")
	}
	return reader.Get(ctx, path.Join(cluster.EtcdPrefix, "secrets", namespace, name))
}

// backUp follows a rotation, since every earlier backup would bring the old keys back.
func backUp(ctx context.Context, m *machine.Machine) error {
	if settings, err := backup.ReadSettings(m); err != nil || !settings.Scheduled() {
		return err
	}
	return m.Units.Do(ctx, "start", "--no-block", installtree.BackupUnit)
}
