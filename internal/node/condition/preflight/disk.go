package preflight

import (
	"cmp"
	"context"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/state"
)

const (
	mib = 1 << 20
	// full is too little for any server's files, and low too little for an upgrade.
	full, low = 1 * mib, 500 * mib
	// newEtcd is the two files of its log that etcd lays out before it serves.
	newEtcd = 2 * 64_000_000
)

// folder is one that a node writes to.
type folder struct {
	path  string
	least int64
	// evictsBelow is the share of free room, in per cent, below which the kubelet by default evicts pods.
	evictsBelow int64
}

func (h Host) folders() []folder {
	folders := []folder{{path: state.Dir, least: full}}
	if etcd, runs := h.server(component.Etcd); runs ||
		h.byKubeadm() && h.Plan.Settings.ControlPlane && len(h.Plan.Settings.EtcdServers) == 0 {
		dir, _ := etcd.Flags.Lookup("data-dir")
		data := folder{path: cmp.Or(dir, h.Plan.Settings.EtcdDataDir), least: full}
		if !h.Exists(data.path + "/member") {
			data.least = newEtcd
		}
		folders = append(folders, data)
	}
	root, _ := h.kubeletFlags().Lookup("root-dir")
	folders = append(folders, folder{cmp.Or(root, "/var/lib/kubelet"), full, 10})
	// A runtime makes its folder when it starts, so one that is missing has been moved.
	if dir := h.Runtime.Store(); dir != "" && h.Exists(dir) {
		folders = append(folders, folder{dir, full, 15})
	}
	return folders
}

// Disks looks at the room for the node's state, etcd's data, the kubelet's and the runtime's.
func (h Host) Disks(context.Context) Finding {
	var warning, passed Finding
	var least int64
	for _, f := range h.folders() {
		space, err := h.Space(f.path)
		// Some file systems tell no size.
		if err != nil || space.Size == 0 {
			continue
		}
		detail, remedy := fmt.Sprintf("%s has %d MiB free", f.path, space.Free/mib), "make room on that disk; `df -h "+f.path+"` shows it"
		switch {
		case space.Free < f.least:
			return Failure(fmt.Sprintf("%s, and needs at least %d MiB", detail, (f.least+mib-1)/mib), remedy).doomsIf(true)
		case space.Free < space.Size/100*f.evictsBelow && h.kubeletSetting("eviction-hard", "evictionHard") == "":
			warning = Warning(fmt.Sprintf("%s, and below %d%% the kubelet evicts pods", detail, f.evictsBelow), remedy)
		case space.Free < low && warning.Level == "":
			warning = Warning(detail, remedy)
		case passed.Level == "" || space.Free < least:
			passed, least = Passed("%s, and no other folder has less", detail), space.Free
		}
	}
	return cmp.Or(warning, passed)
}
