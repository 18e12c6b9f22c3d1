// Package damage tells damage to etcd's data from every other reason for which etcd fails, and has one member of
// several give up its damaged copy.
package damage

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// Report is what is damaged, and what follows from it.
type Report struct {
	Detail, Remedy string
	// Heals says that set-up can fill the member again from the others, and Begun that it has started to.
	Heals, Begun bool
	// Aside is then where the damaged data goes.
	Aside string
}

func (r *Report) Error() string { return r.Detail + "\n  Remedy: " + r.Remedy }

// Suspected reports whether this node is one of several members, and may be damaged. It costs one request.
func Suspected(ctx context.Context, m *machine.Machine) bool {
	stored, _ := state.MemberFile.Read(m)
	if stored == nil {
		return false
	}
	status, err := localStatus(ctx, m)
	return stored.Aside != "" || err != nil || status.HasAlarm("CORRUPT")
}

func localStatus(ctx context.Context, m *machine.Machine) (machine.EtcdStatus, error) {
	local, err := etcd.Local(m)
	if err != nil {
		return machine.EtcdStatus{}, err
	}
	return machine.Ask(ctx, local.Status)
}

// Diagnose returns nil unless there is evidence of damage. It changes nothing.
func Diagnose(ctx context.Context, m *machine.Machine, node *state.Node) *Report {
	stored, err := state.MemberFile.Read(m)
	switch {
	case err != nil, node == nil, !node.RunsEtcd():
		return nil //nolint:nilerr // A record that cannot be read is no evidence.
	case stored != nil && stored.Aside != "" && stored.Stage != state.Left:
		return &Report{
			Detail: "etcd's data was damaged, and is being copied from the other members", Remedy: waitRemedy,
			Heals: true, Begun: true, Aside: stored.Aside,
		}
	case stored != nil && stored.Stage != state.Voting:
		return nil
	}
	what, files := "", locate(m, node)
	if status, err := localStatus(ctx, m); err != nil {
		what = files.inspect(ctx, m, node)
	} else if status.HasAlarm("CORRUPT") {
		if roster, err := members.Survey(ctx, m); err == nil && roster.Outvoted(ctx, m, status.ID) {
			what = "it differs from that of the other members"
		}
	}
	if what == "" {
		return nil
	}
	report := &Report{Detail: "etcd's data in " + files.dataDir + " is damaged: " + what}
	report.advise(ctx, m, node, stored, files)
	return report
}

// files is where etcd has its data, by the flags that it starts with.
type files struct{ dataDir, logDir string }

func usualLogDir(dataDir string) string { return etcd.Member(dataDir) + "/wal" }

func locate(m *machine.Machine, node *state.Node) files {
	flags := state.ServerFlags(m, component.Etcd)
	dataDir, _ := flags.Lookup("data-dir")
	logDir, _ := flags.Lookup("wal-dir")
	dataDir = cmp.Or(dataDir, node.EtcdDataDir)
	return files{dataDir, cmp.Or(logDir, usualLogDir(dataDir))}
}

// lowSpace is less than etcd needs to open a new log.
const lowSpace = 128 << 20

var (
	// inconsistent matches etcd's exit message for damage that each file, read by itself, does not show.
	inconsistent = regexp.MustCompile(`found data inconsistency with peers|failed to recover v3 backend from snapshot|` +
		`database file \(.*\) (of the backend is missing|does not match)|failed to unmarshal mvccpb\.KeyValue|` +
		`failed to read WAL, cannot be repaired|tocommit\(\d+\) is out of range`)
	systemError = regexp.MustCompile(`no space left|quota exceeded|permission denied|read-only file system|input/output error|too many open files`)
)

// inspect says what is damaged in the data of an etcd that exits, or "".
func (f files) inspect(ctx context.Context, m *machine.Machine, node *state.Node) string {
	states := health.Look(ctx, m, node)
	i := slices.IndexFunc(states, func(s health.State) bool { return s.Name == component.Etcd })
	if i < 0 || !states[i].Exited && !states[i].Looping() || !f.arePresent(m) {
		return ""
	}
	if what, _ := etcd.CheckFiles(ctx, m, etcd.Database(f.dataDir), f.logDir); what != "" {
		return health.Quote(what)
	}
	// On a full disk, etcd's words may only be those of a step that could not write.
	if space, err := m.Space(f.dataDir); err != nil || space.Free < lowSpace {
		return ""
	}
	if cause, _ := states[i].Cause(ctx, m); inconsistent.MatchString(cause) && !systemError.MatchString(cause) {
		return "etcd exits with `" + inconsistent.FindString(cause) + "`"
	}
	return ""
}

// arePresent reports whether the files are those in which etcd has held the cluster, and not what lies below a
// missing mount or on a new one.
func (f files) arePresent(m *machine.Machine) bool {
	folders, err := state.MountsFile.Read(m)
	if _, covered := mounts.Covered(m, folders...); err != nil || covered || mounts.Check(m, state.MountsFile, folders...) != nil {
		return false
	}
	return etcdguard.Read(m.Root).DataDir != "" && etcdguard.Check(m.Root, []string{"--data-dir", f.dataDir, "--wal-dir", f.logDir}) == nil
}
