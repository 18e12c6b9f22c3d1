// Package upkeep keeps room in etcd's database: it defragments the members, and clears the alarm of a full
// database once there is room again. etcd does neither by itself.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	interval = time.Minute
	// lock keeps set-up and the monitor from defragmenting at the same time.
	lock machine.Lock = state.RunDir + "/etcd-upkeep.lock"
	// Percentages of the quota. Above roomPercent the alarm would soon be raised again.
	warnPercent, roomPercent, worthPercent = 80, 95, 5
	// smallFile is not worth a pause, however empty it is.
	smallFile = 128 << 20
	// A member serves nothing while it is defragmented, so that happens only so often: with an alarm, and without.
	alarmPause, routinePause = 3 * time.Minute, time.Hour
	defragmentLimit          = 10 * time.Minute
)

func reaches(s machine.EtcdStatus, percent int64) bool {
	return s.Quota > 0 && s.Size*100 >= s.Quota*percent
}

// isFragmented reports whether a defragmentation gains enough: half of a large file, or some room near the quota.
func isFragmented(s machine.EtcdStatus) bool {
	free := s.Size - s.InUse
	return s.InUse > 0 && (s.Size >= smallFile && free*2 >= s.Size || reaches(s, warnPercent) && free*100 >= s.Quota*worthPercent)
}

// Run is the monitor's loop.
func Run(ctx context.Context, m *machine.Machine) error {
	var k keeper
	for m.Clock.Sleep(ctx, interval) == nil {
		// It goes on after a failure, since a new keeper would try again without its pause.
		if err := k.round(ctx, m); err != nil && ctx.Err() == nil {
			m.Notef("warning: %v", err)
		}
	}
	return nil
}

// keeper remembers its last defragmentation.
type keeper struct {
	last time.Time
	// reclaimed is the revision up to which it has reclaimed the space of deleted objects.
	reclaimed int64
}

// round does what is due on a node that runs etcd. While another command changes the node it does nothing.
func (k *keeper) round(ctx context.Context, m *machine.Machine) error {
	node, err := state.ReadIfAny(m)
	if err != nil || node == nil || !node.RunsEtcd() {
		return err
	}
	roster, ok := led(ctx, m)
	if !ok || !slices.ContainsFunc(roster, func(each members.Member) bool { return isFull(each) || isFragmented(each.Status) }) {
		return nil
	}
	// The lock also keeps the watchdog from restarting a member that is being defragmented.
	held, err := m.TryLock(machine.NodeLock)
	if errors.Is(err, machine.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer held.Close()
	return k.makeRoom(ctx, m, node, roster)
}

// led returns the members, if this node's is their leader. That only the leader's node does the upkeep is what keeps
// it to one member at a time: a full etcd could not store a lock.
func led(ctx context.Context, m *machine.Machine) (members.Roster, bool) {
	local, err := etcd.Local(m)
	if err != nil {
		return nil, false
	}
	if own, err := machine.Ask(ctx, local.Status); err != nil || own.Leader != own.ID {
		return nil, false
	}
	roster, err := members.Survey(ctx, m)
	return roster, err == nil && roster.Quorum() == nil
}

func isFull(member members.Member) bool { return member.Status.HasAlarm("NOSPACE") }

func (k *keeper) makeRoom(ctx context.Context, m *machine.Machine, node *state.Node, roster members.Roster) error {
	held, err := m.WaitForLock(ctx, lock)
	if err != nil {
		return err
	}
	defer held.Close()
	leader, _ := roster.Find(func(each members.Member) bool { return each.Leader })
	since := m.Clock.Now().Sub(k.last).Abs()
	if !isFull(leader) {
		// With one member down, a pause of another could stall the cluster.
		if since < routinePause || len(roster.Down()) > 0 {
			return nil
		}
		return k.defragment(ctx, m, node, roster, isFragmented)
	}
	if hasRoom(roster) {
		return disarm(ctx, m)
	}
	if since < alarmPause || leader.Status.Revision == k.reclaimed {
		return nil
	}
	// The API server's own compaction begins with a write, so it has stopped.
	local, err := etcd.Local(m)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, defragmentLimit)
	defer cancel()
	if err := local.Compact(limited, leader.Status.Revision); err != nil {
		return fmt.Errorf("compacting etcd: %w", err)
	}
	// Each member is taken, since one that gets no writes does not update how much it has in use.
	if err := k.defragment(ctx, m, node, roster, func(machine.EtcdStatus) bool { return true }); err != nil {
		return err
	}
	if roster, err = members.Survey(ctx, m); err != nil {
		return err
	} else if hasRoom(roster) {
		return disarm(ctx, m)
	}
	// Another member may still have been compacting when it was defragmented.
	if !slices.ContainsFunc(roster, func(each members.Member) bool { return !reaches(each.Status, roomPercent) && each.Problem == "" }) {
		k.reclaimed = leader.Status.Revision
	}
	return nil
}

// hasRoom passes over a member that is down. If that one is full when it returns, it raises the alarm again.
func hasRoom(roster members.Roster) bool {
	return !slices.ContainsFunc(roster, func(each members.Member) bool { return reaches(each.Status, roomPercent) })
}

// defragment takes the members one at a time, and the leader last. It stops at the first that fails.
func (k *keeper) defragment(
	ctx context.Context, m *machine.Machine, node *state.Node, roster members.Roster, wanted func(machine.EtcdStatus) bool,
) error {
	k.last = m.Clock.Now()
	for _, leaders := range []bool{false, true} {
		for _, member := range roster {
			if member.Leader != leaders || member.Problem != "" || member.Learner || !wanted(member.Status) {
				continue
			}
			if err := defragmentOne(ctx, m, node, member); err != nil {
				return fmt.Errorf("defragmenting etcd on %s: %w", member.Label(), err)
			}
		}
	}
	return nil
}

func defragmentOne(ctx context.Context, m *machine.Machine, node *state.Node, member members.Member) error {
	// etcd writes a second file, and gives up if that does not fit. Here it need not fill the disk to find out.
	if space, err := m.Space(node.EtcdDataDir); err == nil && member.Leader {
		need := etcd.Need{For: "a defragmented copy", Dir: node.EtcdDataDir, Bytes: member.Status.InUse, Space: space}
		if err := etcd.CheckRoom([]etcd.Need{need}); err != nil {
			return err
		}
	}
	client, err := etcd.At(m, member.ClientURL)
	if err != nil {
		return err
	}
	m.Notef("defragmenting etcd on %s, whose database has %d MiB", member.Label(), member.Status.Size>>20)
	ctx, cancel := context.WithTimeout(ctx, defragmentLimit)
	defer cancel()
	return client.Defragment(ctx)
}

func disarm(ctx context.Context, m *machine.Machine) error {
	local, err := etcd.Local(m)
	if err != nil {
		return err
	}
	m.Notef("etcd has room again; clearing its NOSPACE alarm")
	return machine.Briefly(ctx, local.DisarmNoSpace)
}
