package damage

import (
	"context"
	"errors"
	"fmt"
	"path"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	waitRemedy = "wait: the node heals from the other members by itself; see `journalctl -u hyperkube-configure`"
	// maxAsides ends the healing on a disk that keeps damaging the data.
	maxAsides = 3
)

// advise decides between healing, waiting and a restore.
func (r *Report) advise(ctx context.Context, m *machine.Machine, node *state.Node, stored *state.Membership, f files) {
	if stored == nil || len(stored.Peers) == 0 {
		r.Remedy = restoreRemedy(m)
		return
	}
	roster, err := members.Survey(ctx, m)
	if err == nil {
		err = roster.MayReplace(ctx, m, stored.ID)
	}
	switch {
	case errors.Is(err, members.ErrRemoved):
		r.Remedy = err.Error()
	case roster.Quorum() != nil || errors.Is(err, members.ErrDisagree):
		r.Detail += ", and no healthy quorum is left to copy it from"
		r.Remedy = "start any control plane that is down, and this one heals by itself; if that does not help, " + restoreRemedy(m)
	case err != nil:
		r.Remedy = "it heals by itself as soon as it can, but " + err.Error() + "; `hyperkube node remove` a member that is gone for good"
	default:
		if r.Remedy = f.obstacle(m, node, roster); r.Remedy == "" {
			r.Heals, r.Remedy, r.Aside = true, waitRemedy, freeName(m, f.dataDir)
		}
	}
}

// obstacle returns the remedy for what keeps this machine from taking a new copy, or "".
func (f files) obstacle(m *machine.Machine, node *state.Node, roster members.Roster) string {
	if path.Clean(f.dataDir) != path.Clean(node.EtcdDataDir) || f.logDir != usualLogDir(f.dataDir) {
		return "with a --wal-dir or --data-dir of your own it does not heal by itself; run `hyperkube node remove " + node.Name +
			"` on another control plane, reset this one, and join it again"
	}
	if asides := Asides(m, f.dataDir); len(asides) >= maxAsides {
		return fmt.Sprintf("this has happened %d times before, so check the disk and the memory; then delete %s*, and it heals by itself",
			len(asides), asidePrefix(f.dataDir))
	}
	space, err := m.Space(f.dataDir)
	if err == nil {
		leader, _ := roster.Find(func(each members.Member) bool { return each.Leader })
		err = etcd.CheckRoom([]etcd.Need{{For: "a new copy of etcd's data", Dir: f.dataDir, Bytes: leader.Status.Size + lowSpace, Space: space}})
	}
	if err != nil {
		return "it heals by itself once there is room: " + err.Error()
	}
	return ""
}

func restoreRemedy(m *machine.Machine) string {
	last, found := backup.Newest(m)
	if !found {
		return "this machine has no good backup; copy one here, and run `hyperkube node restore FILE`"
	}
	return fmt.Sprintf("run `%s`: that is the newest good backup, of %s. Objects go back to then, volumes stay as they are, and the damaged data is kept",
		backup.RestoreCommand(last, "--keep-volumes"), last.Time.UTC().Format("2006-01-02 15:04 MST"))
}
