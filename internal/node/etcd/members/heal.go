package members

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
)

// hashLimit is how long a member gets to read all of its data.
const hashLimit = 2 * time.Minute

// ErrDisagree says that no majority is known to hold the true data.
var ErrDisagree = errors.New("the other members do not hold the same data")

// MayReplace returns why a member cannot be taken out and filled again from the others now. All of those must work and
// hold the same data. That also keeps healing to one member at a time, with no lock that would need a working etcd.
func (r Roster) MayReplace(ctx context.Context, m *machine.Machine, id uint64) error {
	others := r.without(id)
	if _, listed := r.WithID(id); !listed {
		// It was removed, or these are the members of a restored cluster.
		return ErrRemoved
	}
	if len(others) < 2 || len(others.Down()) > 0 || len(others.Voters()) < len(others) {
		return fmt.Errorf("healing needs two other members or more, and all at work: %s", others.hindrance())
	}
	hashes, err := others.hashes(ctx, m)
	if err == nil && len(slices.Compact(hashes)) > 1 {
		return ErrDisagree
	}
	return err
}

func (r Roster) hindrance() string {
	if learner, found := r.Find(func(m Member) bool { return m.Learner }); found {
		return learner.Label() + " is joining"
	} else if len(r.Down()) > 0 {
		return r.Problems()
	}
	return fmt.Sprint("there is only ", len(r))
}

// Outvoted reports whether a member's data differs from that of two others or more, which all agree. A CORRUPT alarm
// cannot tell: a leader whose own data is damaged may raise it against another member.
func (r Roster) Outvoted(ctx context.Context, m *machine.Machine, id uint64) bool {
	own, listed := r.WithID(id)
	all := append(Roster{own}, r.without(id).up()...)
	if !listed || own.Problem != "" || len(all) < 3 {
		return false
	}
	hashes, err := all.hashes(ctx, m)
	return err == nil && hashes[0] != hashes[1] && len(slices.Compact(hashes[1:])) == 1
}

// hashes returns that of each member's data, up to a revision that all have reached.
func (r Roster) hashes(ctx context.Context, m *machine.Machine) (hashes []uint32, err error) {
	ctx, cancel := context.WithTimeout(ctx, hashLimit)
	defer cancel()
	revision := r[0].Status.Revision
	for _, member := range r {
		revision = min(revision, member.Status.Revision)
	}
	type answer struct {
		machine.EtcdHash
		err error
	}
	answers := machine.SideBySide(r, func(member Member) (a answer) {
		client, err := etcd.At(m, member.ClientURL)
		if a.err = err; err == nil {
			a.EtcdHash, a.err = client.Hash(ctx, revision)
		}
		return a
	})
	for _, a := range answers {
		if a.err != nil {
			return nil, fmt.Errorf("comparing the members' data: %w", a.err)
		} else if a.Compacted != answers[0].Compacted {
			return nil, errors.New("the members cannot be compared while they drop their history")
		}
		hashes = append(hashes, a.Hash)
	}
	return hashes, nil
}

// DisarmCorrupt clears the alarm that stops the whole cluster. It is for when the damaged member has been taken out.
func DisarmCorrupt() machine.Action {
	return machine.Step("clear etcd's CORRUPT alarm, if it has one", func(ctx context.Context, m *machine.Machine) error {
		return m.Poll(ctx, evictLimit, func(ctx context.Context) error {
			roster, err := Survey(ctx, m)
			if err != nil {
				return err
			}
			client, err := roster.through(m, 0)
			if err != nil {
				return err
			}
			return client.DisarmCorrupt(ctx)
		})
	})
}
