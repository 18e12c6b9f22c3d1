package preupgrade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// BackupOf returns the backup that was taken before the release with this tag was replaced.
func BackupOf(tag string) string {
	return state.BeforeUpgradeDir + "/" + url.PathEscape(tag) + ".backup"
}

func backupNeeds(m *machine.Machine, node *state.Node) ([]etcd.Need, error) {
	info, err := os.Stat(m.Path(etcd.Database(node.EtcdDataDir)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// This is what backup.Write asks for.
	const spare = 64 << 20
	space, err := m.Space(state.BeforeUpgradeDir)
	return []etcd.Need{{For: "a backup", Dir: state.BeforeUpgradeDir, Bytes: 2*info.Size() + spare, Space: space}}, err
}

// Backup backs the cluster up from the database of a member that is stopped. So it also works at boot, and on a
// member that no longer starts. From and To are the tags of the two releases.
type Backup struct{ From, To string }

func (a Backup) String() string { return "back the cluster up to " + BackupOf(a.From) }

// Do implements machine.Action.
func (a Backup) Do(ctx context.Context, m *machine.Machine) error {
	node, err := state.Read(m)
	if err != nil {
		return err
	}
	database, err := os.Open(m.Path(etcd.Database(node.EtcdDataDir)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer database.Close()
	file := BackupOf(a.From)
	m.Notef("backing the cluster up to %s", file)
	stopped := stoppedMember{database: database, others: otherMembers(ctx, m, node)}
	offline := *m
	offline.Etcd = func(machine.EtcdAccess) machine.Etcd { return stopped }
	if err = os.MkdirAll(m.Path(state.BeforeUpgradeDir), 0o700); err == nil {
		_, err = backup.Write(ctx, &offline, file)
	}
	if err != nil {
		return fmt.Errorf("backing the cluster up: %w", err)
	}
	err = state.UpdateNode(m, func(node *state.Node) { node.Snapshotted = true })
	for _, older := range m.Glob(state.BeforeUpgradeDir + "/*.backup") {
		// If the next release is an older one, its backup may be needed for the rollback.
		if older != file && older != BackupOf(a.To) {
			err = errors.Join(err, m.Remove(older))
		}
	}
	return err
}

// otherMembers asks the others who they are. If none answers, it knows only their addresses.
func otherMembers(ctx context.Context, m *machine.Machine, node *state.Node) (others []machine.EtcdMember) {
	stored, _ := state.MemberFile.Read(m)
	if stored == nil {
		return nil
	}
	roster, err := members.Survey(ctx, m)
	for _, member := range roster {
		if member.ID != stored.ID && member.Name != node.Name {
			others = append(others, member.EtcdMember)
		}
	}
	for _, peer := range stored.Peers {
		if address, parseErr := url.Parse(peer); err != nil && parseErr == nil {
			others = append(others, machine.EtcdMember{Name: address.Hostname(), PeerURL: peer})
		}
	}
	return others
}

// stoppedMember answers what a backup asks of etcd, from its database file.
type stoppedMember struct {
	// Etcd is nil: a backup changes no membership.
	machine.Etcd
	database *os.File
	others   []machine.EtcdMember
}

func (s stoppedMember) Status(context.Context) (machine.EtcdStatus, error) {
	// The ID only has to differ from the others'.
	const own = 1
	info, err := s.database.Stat()
	if err != nil {
		return machine.EtcdStatus{}, err
	}
	return machine.EtcdStatus{ID: own, Leader: own, Size: info.Size()}, nil
}

func (s stoppedMember) Members(context.Context) ([]machine.EtcdMember, error) { return s.others, nil }

func (s stoppedMember) Snapshot(_ context.Context, to io.Writer) error {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, hash), s.database); err != nil {
		return err
	}
	_, err := to.Write(hash.Sum(nil))
	return err
}
