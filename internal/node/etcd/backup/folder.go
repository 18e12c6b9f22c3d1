package backup

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/state"
)

// CheckMount refuses if the folder's disk is not mounted, so that backups would go to the disk below.
func (s Settings) CheckMount(m *machine.Machine) error {
	folder := state.Folder{Path: s.Dir}
	if err := mounts.Check(m, state.BackupMountFile, folder); err != nil {
		return err
	}
	if s.Dir == state.BackupDir {
		// The node's own mounts cover the default folder.
		return nil
	}
	return mounts.CheckPlanned(m, folder)
}

// NoteMount returns the action, if one is needed, that records the mount which holds the folder now.
// It never forgets a mount that is missing.
func (s Settings) NoteMount(m *machine.Machine) ([]machine.Action, error) {
	stored, err := state.BackupMountFile.Read(m)
	// A folder that is on record is not looked at, since it may be on a server that does not answer.
	if err != nil || len(stored) == 1 && stored[0].Path == s.Dir {
		return nil, err
	}
	switch now := mounts.Locate(m, state.Folder{Path: s.Dir}); {
	case now[0].Mount != "":
		return []machine.Action{state.BackupMountFile.Set(now)}, nil
	case len(stored) > 0:
		return []machine.Action{machine.RemoveFile{Path: state.BackupMountFile.Path}}, nil
	}
	return nil, nil
}

// holds reports whether a path is the folder, or is in it.
func (s Settings) holds(name string) bool {
	return strings.HasPrefix(path.Clean(name)+"/", path.Clean(s.Dir)+"/")
}

// keepMount follows a backup in the folder, which may have got its disk since set-up looked.
func (s Settings) keepMount(ctx context.Context, m *machine.Machine) error {
	if now := mounts.Locate(m, state.Folder{Path: s.Dir}); now[0].Mount != "" {
		return state.BackupMountFile.Set(now).Do(ctx, m)
	}
	return nil
}

// fileName is that of a backup in a folder.
type fileName struct {
	node  string
	taken time.Time
	// partial says that it lacks a volume.
	partial, encrypted bool
}

func (n fileName) String() string {
	name := "hyperkube-" + n.node + "-" + n.taken.Format(timeInName)
	if n.partial {
		name += partialMark
	}
	if name += extension; n.encrypted {
		name += ageExtension
	}
	return name
}

// ownBackups lists those in the folder that have this node's name, the newest first.
func ownBackups(m *machine.Machine, dir, node string) (all []fileName, err error) {
	entries, err := os.ReadDir(m.Path(dir))
	for _, entry := range slices.Backward(entries) {
		n, rest := fileName{node: node}, strings.TrimPrefix(entry.Name(), "hyperkube-"+node+"-")
		rest, n.encrypted = strings.CutSuffix(rest, ageExtension)
		rest, n.partial = strings.CutSuffix(strings.TrimSuffix(rest, extension), partialMark)
		if n.taken, _ = time.Parse(timeInName, rest); n.String() == entry.Name() {
			all = append(all, n)
		}
	}
	return all, err
}

// OwnFiles lists a node's backups in a folder that others may share, with any that is unfinished.
func OwnFiles(m *machine.Machine, dir, node string) (files []string) {
	all, _ := ownBackups(m, dir, node)
	for _, name := range all {
		files = append(files, path.Join(dir, name.String()))
	}
	if unfinished := path.Join(dir, unfinishedName(node)); m.Exists(unfinished) {
		files = append(files, unfinished)
	}
	return files
}

// unfinishedName is the same each time, so that the next run clears what a killed one left.
func unfinishedName(node string) string { return ".hyperkube-" + node + ".part" }

// prune removes this node's oldest backups, but never the newest that lacks no volume. It keeps those with a later
// time than the new one, since either clock may have been wrong. It also keeps those of another cluster: a machine
// that was made anew under the same name must not push out the only copies of what it lost.
func prune(m *machine.Machine, s Settings, node, newest string) error {
	all, err := ownBackups(m, s.Dir, node)
	_, cluster := peek(m, newest)
	at := slices.IndexFunc(all, func(n fileName) bool { return n.String() == path.Base(newest) })
	if at < 0 {
		return err
	}
	kept, hasWhole := 1, !all[at].partial
	for _, name := range all[at+1:] {
		file := path.Join(s.Dir, name.String())
		if _, its := peek(m, file); cluster == "" || its != cluster {
			continue
		}
		if kept++; kept > s.Keep && (hasWhole || name.partial) {
			err = errors.Join(err, m.Remove(file))
		}
		hasWhole = hasWhole || !name.partial
	}
	return err
}

// Newest returns this node's latest backup that is still there. A backup gets its name only once it has been read back.
func Newest(m *machine.Machine) (last state.LastBackup, found bool) {
	if last, _ = state.LastBackupFile.Read(m); last.File != "" && m.Exists(last.File) {
		return last, true
	}
	settings, _ := ReadSettings(m)
	node, err := state.Read(m)
	if err != nil {
		return state.LastBackup{}, false
	}
	var own Manifest
	own.Cluster, _ = state.ReadCluster(m)
	all, _ := ownBackups(m, settings.Dir, node.Name)
	for _, name := range all {
		file := path.Join(settings.Dir, name.String())
		if _, cluster := peek(m, file); cluster != "" && cluster == own.clusterID() {
			return state.LastBackup{Time: name.taken, File: file, Encrypted: name.encrypted}, true
		}
	}
	return state.LastBackup{}, false
}

// RestoreCommand returns the command that restores a backup, with these flags.
func RestoreCommand(last state.LastBackup, flags ...string) string {
	if last.Encrypted {
		flags = append(slices.Clone(flags), "--identity", "KEY-FILE")
	}
	return "hyperkube node restore " + shellquote.Join(slices.Concat(flags, []string{last.File})...)
}
