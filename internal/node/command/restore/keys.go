package restore

import (
	"context"
	"fmt"
	"path"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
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
		switch now := m.Text(saved.Path); {
		case !backup.IsKey(saved.Path):
		case now == "":
			actions = append(actions, machine.WriteFile{Path: saved.Path, Data: string(saved.Data), Mode: saved.Mode})
			lines = append(lines, saved.Path+" is back")
		// A certificate may have been renewed for the same key.
		case path.Ext(saved.Path) != ".key":
		case now != string(saved.Data):
			return nil, fmt.Errorf("this node's %s is not the backup's, so that is of another cluster; nothing was changed", saved.Path)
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
