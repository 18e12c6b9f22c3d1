package rotation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Apply is the action that makes a turn's pending changes. It may be cut short, and done again.
type Apply state.Rotation

func (a Apply) String() string {
	return fmt.Sprintf("%s, for the rotation %s", stageWords[Stage(a.Stage)], a.ID)
}

// Writes implements machine.Writer.
func (a Apply) Writes() (paths []string) {
	for _, file := range a.Pending.Files {
		paths = append(paths, file.Path)
	}
	if a.Pending.WorkerCA != "" {
		paths = append(paths, join.WorkerCA(nil).Writes()...)
	}
	return paths
}

// Do implements machine.Action.
func (a Apply) Do(ctx context.Context, m *machine.Machine) error {
	if err := a.setSnapshotsAside(m); err != nil {
		return err
	}
	// These know their cluster by its CA.
	cluster, clusterErr := state.ReadCluster(m)
	settings, settingsErr := state.ReadSettings(m)
	err := errors.Join(clusterErr, settingsErr)
	if err == nil && a.Pending.KubeletPair != "" {
		err = join.StoreKubeletPair(m, []byte(a.Pending.KubeletPair), nil)
	}
	for _, file := range a.Pending.Files {
		if err == nil {
			_, err = m.WriteFile(file.Path, []byte(file.Data), file.Mode)
		}
	}
	if err == nil && a.Pending.WorkerCA != "" {
		err = join.WorkerCA(a.Pending.WorkerCA).Do(ctx, m)
	}
	for _, file := range a.Pending.Remove {
		if err == nil {
			err = m.Remove(file)
		}
	}
	if err == nil && cluster != nil {
		err = cluster.Write(m)
	}
	if err == nil && settings != nil {
		err = settings.Write(m)
	}
	if err != nil {
		return err
	}
	return update(m, state.Rotation(a), func(own *state.Rotation) { own.Pending = nil })
}

// setSnapshotsAside keeps a rollback from restoring Secrets that no key in use decrypts.
func (a Apply) setSnapshotsAside(m *machine.Machine) error {
	if a.Pending.RetiredSecretsKey == "" {
		return nil
	}
	const prefix = "before-rotation-"
	aside := path.Join(state.SnapshotDir, prefix+a.ID)
	for _, snapshot := range m.Glob(state.SnapshotDir + "/*") {
		if earlier, _ := path.Match(prefix+"*", path.Base(snapshot)); earlier {
			continue
		}
		if _, err := m.WriteFile(path.Join(aside, path.Base(component.EncryptionFile)), []byte(a.Pending.RetiredSecretsKey), 0o600); err != nil {
			return err
		}
		m.Notef("moving %s to %s, with the old key of its Secrets", snapshot, aside)
		if err := os.Rename(m.Path(snapshot), m.Path(path.Join(aside, path.Base(snapshot)))); err != nil {
			return err
		}
	}
	return nil
}

// update leaves alone the record of a later turn.
func update(m *machine.Machine, turn state.Rotation, change func(*state.Rotation)) error {
	return state.RotationFile.Update(m, func(own state.Rotation) state.Rotation {
		if own.ID == turn.ID && own.Stage == turn.Stage {
			change(&own)
		}
		return own
	})
}

// Answer tells the cluster that this node has taken its turn.
func Answer(ctx context.Context, m *machine.Machine, client *kube.Client, node string, turn state.Rotation) error {
	if err := annotate(ctx, client, node, DoneAnnotation, turn.ID+"/"+turn.Stage); err != nil {
		return err
	}
	return update(m, turn, func(own *state.Rotation) { own.Done = true })
}

// IsMidway reports whether this node has begun a rotation, and has more to do in it.
func IsMidway(m *machine.Machine) bool {
	own, _ := state.RotationFile.Read(m)
	// A worker that holds one CA has no further turn.
	holdsTwo := m.Exists(keyFile(clusterCA)) || pki.HasSeveralCAs(m)
	return own.InTurn() || own.ID != "" && own.Stage != string(Drop) && holdsTwo
}
