package restore

import (
	"context"
	"fmt"
	"path"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Keys puts back those of the cluster's keys that this node has lost, and changes nothing else.
func Keys(ctx context.Context, m *machine.Machine, source backup.Source) (lines []string, err error) {
	b, err := source.Read(ctx, m, backup.Sinks{})
	if err != nil {
		return nil, err
	}
	held, err := m.WaitForLock(ctx, machine.NodeLock)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	var actions []machine.Action
	matched := false
	for _, saved := range b.Files {
		now := m.Text(saved.Path)
		switch lost := !backup.HoldsKey(saved.Path, now); {
		case !backup.IsKey(saved.Path):
		case lost && wasRotated(m, b, saved):
			return nil, fmt.Errorf("%s was rotated after this backup; take a later one, or copy the file from another control plane", saved.Path)
		case lost:
			if now != "" {
				// A person may still be able to mend it.
				actions = append(actions, machine.WriteFile{Path: saved.Path + ".damaged", Data: now, Mode: 0o600})
				lines = append(lines, "the damaged file is kept as "+saved.Path+".damaged")
			}
			actions = append(actions, machine.WriteFile{Path: saved.Path, Data: string(saved.Data), Mode: saved.Mode})
			lines = append(lines, saved.Path+" is back")
		// A certificate may have been renewed for the same key.
		case path.Ext(saved.Path) != ".key":
		case now != string(saved.Data):
			return nil, fmt.Errorf("this node's %s is not the backup's, so that is of another cluster or from before a rotation; "+
				"nothing was changed", saved.Path)
		default:
			matched = true
		}
	}
	if !matched {
		return nil, fmt.Errorf("this node has none of the keys in %s; to bring that cluster back, leave out --keys", source.File)
	} else if len(actions) == 0 {
		return []string{"this node has every key that the backup has"}, nil
	}
	if err := m.Apply(ctx, actions...); err != nil {
		return nil, err
	}
	return lines, nil
}

// wasRotated reports whether a lost key had been replaced since the backup. A CA's would show in the other CAs' keys.
func wasRotated(m *machine.Machine, b *backup.Manifest, saved backup.File) bool {
	switch saved.Path {
	case component.EncryptionFile:
		own, _ := state.RotationFile.Read(m)
		return own.SecretsKey != "" && !encryption.IsFirstKey(saved.Data, own.SecretsKey)
	case component.PKIDir + "/sa.key":
		const public = component.PKIDir + "/sa.pub"
		return backup.HoldsKey(public, m.Text(public)) && m.Text(public) != string(b.File(public).Data)
	}
	return false
}
