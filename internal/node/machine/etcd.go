package machine

import (
	"context"
	"io"
	"slices"
	"strings"
)

// EtcdAccess is the URL of one member of etcd, and a client's credentials in PEM.
type EtcdAccess struct {
	URL           string
	CA, Cert, Key []byte
}

// Etcd is one member of etcd. A call fails at once if the member cannot be reached. One that needs a
// quorum and finds none lasts as long as its context.
type Etcd interface {
	// Status is the member's own view. A learner gives it too, and needs no quorum.
	Status(context.Context) (EtcdStatus, error)
	// Members lists those that this member knows of. It needs no quorum.
	Members(context.Context) ([]EtcdMember, error)
	// AddLearner adds a member that does not vote, and returns it.
	AddLearner(ctx context.Context, peerURL string) (EtcdMember, error)
	// Promote gives a learner its vote. It fails until the learner has caught up.
	Promote(ctx context.Context, id uint64) error
	// Remove succeeds for a member that is already gone.
	Remove(ctx context.Context, id uint64) error
	SetPeerURL(ctx context.Context, id uint64, peerURL string) error
	// MoveLeader must be asked of the leader.
	MoveLeader(ctx context.Context, to uint64) error
	// Snapshot writes the database and its SHA-256, as `etcdctl snapshot save` does.
	Snapshot(context.Context, io.Writer) error
	// TryWrite stores a key that Kubernetes does not use, and deletes it.
	TryWrite(context.Context) error
	// Compact drops every member's history before a revision, if it is not dropped already.
	Compact(ctx context.Context, revision int64) error
	// Defragment shrinks this member's database file to what is in use. The member serves nothing meanwhile.
	Defragment(context.Context) error
	// DisarmNoSpace clears every member's NOSPACE alarm.
	DisarmNoSpace(context.Context) error
	// DisarmCorrupt clears every member's CORRUPT alarm.
	DisarmCorrupt(context.Context) error
	// Hash reads this member's own copy, up to a revision.
	Hash(ctx context.Context, revision int64) (EtcdHash, error)
}

// EtcdHash is equal on members that hold the same data, and that have Compacted it up to the same revision.
type EtcdHash struct {
	Hash      uint32
	Compacted int64
}

// EtcdMember is an entry in etcd's list. Name and ClientURL are empty until it has started.
type EtcdMember struct {
	ID                       uint64
	Name, PeerURL, ClientURL string
	Learner                  bool
}

// EtcdStatus is what a member says of itself.
type EtcdStatus struct {
	// Leader is 0 while the member knows of none.
	ID, Leader uint64
	Version    string
	Revision   int64
	// Size is the database file's, of which InUse holds data. At Quota, if that is positive, etcd refuses writes.
	Size, InUse, Quota int64
	// Errors holds its alarms, such as a full database.
	Errors []string
}

// HasAlarm reports whether any member has raised this alarm, NOSPACE or CORRUPT.
func (s EtcdStatus) HasAlarm(name string) bool {
	return slices.ContainsFunc(s.Errors, func(text string) bool { return strings.Contains(text, name) })
}
