package fakenode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
)

// EtcdSpace models etcd's database file, in bytes. Deleted data is History until a compaction, and then
// stays in each member's file until that member is defragmented.
type EtcdSpace struct {
	Quota, Live, History int64
	// Revision counts the changes.
	Revision int64
	// Free holds each member's unused bytes, by its ID.
	Free map[uint64]int64
}

// Delete turns live data into history.
func (s *EtcdSpace) Delete(size int64) {
	s.Live, s.History, s.Revision = s.Live-size, s.History+size, s.Revision+1
}

func (s *EtcdSpace) report(status *machine.EtcdStatus) {
	if s.Quota != 0 {
		status.Quota, status.InUse, status.Revision = s.Quota, s.Live+s.History, 1+s.Revision
		status.Size = status.InUse + s.Free[status.ID]
	}
}

func (c etcdClient) TryWrite(context.Context) error {
	return c.ask(func(r *Raft, m machine.EtcdMember) error {
		if s := r.Space; s.Quota > 0 && s.Live+s.History+s.Free[m.ID] >= s.Quota && len(r.Alarms) == 0 {
			r.Alarms = []string{fmt.Sprintf("memberID:%d alarm:NOSPACE", m.ID)}
		}
		switch {
		case m.Learner || r.leader() == 0:
			return errors.New("etcd: no leader")
		case len(r.Alarms) > 0:
			return errors.New("etcd: mvcc: database space exceeded")
		}
		return nil
	})
}

func (c etcdClient) Compact(context.Context, int64) error {
	return c.change("compact", func(r *Raft, _ machine.EtcdMember) error {
		if r.Space.Free == nil {
			r.Space.Free = map[uint64]int64{}
		}
		for _, m := range r.Members {
			r.Space.Free[m.ID] += r.Space.History
		}
		r.Space.History = 0
		return nil
	})
}

func (c etcdClient) Defragment(context.Context) error {
	return c.ask(func(r *Raft, m machine.EtcdMember) error {
		err := c.Change("etcd", "defragment "+m.Name)
		if err == nil {
			delete(r.Space.Free, m.ID)
		}
		return err
	})
}

func (c etcdClient) DisarmNoSpace(context.Context) error { return c.disarm("NOSPACE") }

func (c etcdClient) DisarmCorrupt(context.Context) error { return c.disarm("CORRUPT") }

func (c etcdClient) disarm(kind string) error {
	return c.change("disarm", func(r *Raft, _ machine.EtcdMember) error {
		r.Alarms = slices.DeleteFunc(r.Alarms, func(alarm string) bool { return strings.Contains(alarm, kind) })
		return nil
	})
}
