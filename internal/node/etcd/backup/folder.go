package backup

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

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

// prune removes this node's oldest backups, and never the new one, whatever the clock says. It keeps those of another
// cluster: a machine that was made anew under the same name must not push out the only copies of what it lost.
func prune(m *machine.Machine, s Settings, node, newest string) error {
	entries, err := os.ReadDir(m.Path(s.Dir))
	kept, cluster := 1, clusterOf(m, newest)
	for _, entry := range slices.Backward(entries) {
		stamp := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), "hyperkube-"+node+"-"), extension)
		taken, notOurs := time.Parse(timeInName, stamp)
		if notOurs != nil || entry.Name() != fileName(node, taken) || entry.Name() == path.Base(newest) {
			continue
		}
		file := path.Join(s.Dir, entry.Name())
		if cluster == "" || clusterOf(m, file) != cluster {
			continue
		}
		if kept++; kept > s.Keep {
			err = errors.Join(err, m.Remove(file))
		}
	}
	return err
}
