package setup

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
)

// observeFileModes returns the modes of those files that a hardened node keeps from other users, and that are open to them.
func observeFileModes(_ context.Context, m *machine.Machine, w *want) (map[string]fs.FileMode, error) {
	if !w.Plan.Cluster.Hardened() {
		return nil, nil
	}
	placement, err := state.CNIFile.Read(m)
	if err != nil {
		return nil, err
	}
	names := append(m.Glob(cmp.Or(placement.ConfigDir, podnet.ConfigDir)+"/??"+podnet.FileName[2:]),
		path.Join(component.UnitDir, component.Kubelet+".service"), path.Dir(render.AuditLog))
	if w.Profile.OwnsEtcd {
		_, dataDir := desired.Cluster(m, w.Plan)
		names = append(names, dataDir)
	}
	open := map[string]fs.FileMode{}
	for _, name := range names {
		// A read-only /usr has the modes that its image was built with.
		if info, err := os.Stat(m.Path(name)); err == nil && info.Mode()&0o077 != 0 && unix.Access(m.Path(name), unix.W_OK) == nil {
			open[name] = info.Mode()
		}
	}
	return open, nil
}

func planFileModes(_ *want, open map[string]fs.FileMode) (actions []machine.Action, err error) {
	for _, name := range slices.Sorted(maps.Keys(open)) {
		mode := open[name].Perm() &^ 0o077
		actions = append(actions, machine.Step(fmt.Sprintf("give %s the mode %04o", name, mode), func(_ context.Context, m *machine.Machine) error {
			return os.Chmod(m.Path(name), mode)
		}))
	}
	return actions, nil
}
