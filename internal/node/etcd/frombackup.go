package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdrestore"
	"hyperpack/internal/node/machine"
)

// Staged is restored data that is prepared beside the data of an etcd that may still be running.
type Staged struct{ DataDir string }

func (s Staged) dir() string { return Member(s.DataDir) + asideSuffix }

// Need returns the room that it takes to make the data from a snapshot of this size.
func (s Staged) Need(m *machine.Machine, size int64) (Need, error) {
	space, err := m.Space(s.DataDir)
	// What an earlier run left is removed first.
	space.Free += sizeOf(m, s.dir())
	return Need{For: "the restored data", Dir: s.DataDir, Bytes: 2*size + newLog, Space: space}, err
}

// Make turns the snapshot that write gives into the data of a new etcd, whose only member is this one.
func (s Staged) Make(ctx context.Context, m *machine.Machine, member etcdrestore.Member, write func(io.Writer) error) error {
	request := etcdrestore.Request{
		Snapshot: m.Path(s.dir() + "/snapshot"), Member: member, Now: m.Clock.Now(), Output: m.Path(s.dir() + "/output"),
	}
	input, err := json.Marshal(request)
	if err := errors.Join(err, s.Discard(m), os.MkdirAll(m.Path(s.dir()), 0o700)); err != nil {
		return err
	}
	file, err := os.OpenFile(request.Snapshot, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	if _, err := m.RunComponent(ctx, bytes.NewReader(input), component.Etcd, etcdrestore.Verb); err != nil {
		return fmt.Errorf("making etcd's data from the snapshot: %w", err)
	}
	return errors.Join(os.Remove(request.Snapshot), m.SyncDisk(s.dir()))
}

// Database returns the file of the data that Make has made.
func (s Staged) Database() string { return Member(s.dir()+"/output") + "/snap/db" }

// Discard removes what is left of the staged data.
func (s Staged) Discard(m *machine.Machine) error { return os.RemoveAll(m.Path(s.dir())) }

// Swap gives an etcd that is stopped the staged data. What it had becomes Aside, on the same disk.
type Swap struct {
	Staged
	Aside string
}

func (a Swap) String() string { return "put the restored data in " + Member(a.DataDir) }

// Do implements machine.Action. After a power cut at any step, etcd still has data to start on,
// and Discard cannot delete the old data.
func (a Swap) Do(_ context.Context, m *machine.Machine) error {
	if err := os.Rename(m.Path(Member(a.dir()+"/output")), m.Path(a.Aside)); err != nil {
		return err
	}
	return putInPlace(m.Path(a.Aside), m.Path(Member(a.DataDir)))
}
