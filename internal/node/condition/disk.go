package condition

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

func (s *Subject) folders() []folder {
	folders := []folder{{path: state.Dir, least: full}}
	if etcd, runs := s.server(component.Etcd); runs ||
		s.Plan != nil && s.Profile.ByKubeadm && s.Plan.Settings.ControlPlane && len(s.Plan.Settings.EtcdServers) == 0 {
		dir, _ := etcd.Flags.Lookup("data-dir")
		data := folder{path: cmp.Or(dir, s.Plan.Settings.EtcdDataDir), least: full}
		if !s.Exists(data.path + "/member") {
			data.least = newEtcd
		}
		folders = append(folders, data)
	}
	root, _ := s.kubeletFlags().Lookup("root-dir")
	folders = append(folders, folder{cmp.Or(root, "/var/lib/kubelet"), full, 10})
	// A runtime makes its folder when it starts, so one that is missing has been moved.
	if dir := s.Runtime.Store(); dir != "" && s.Exists(dir) {
		folders = append(folders, folder{dir, full, 15})
	}
	return folders
}

// probeDisks looks at the room for the node's state, etcd's data, the kubelet's and the runtime's.
func probeDisks(_ context.Context, s *Subject) Finding {
	var warned, good Finding
	var least int64
	for _, f := range s.folders() {
		space, err := s.Space(f.path)
		// Some file systems tell no size.
		if err != nil || space.Size == 0 {
			continue
		}
		detail, remedy := fmt.Sprintf("%s has %d MiB free", f.path, space.Free/mib), "make room on that disk; `df -h "+f.path+"` shows it"
		switch {
		case space.Free < f.least:
			return failure(fmt.Sprintf("%s, and needs at least %d MiB", detail, (f.least+mib-1)/mib), remedy).fatalIf(true)
		case space.Free < space.Size/100*f.evictsBelow && s.kubeletSetting("eviction-hard", "evictionHard") == "":
			warned = warning(fmt.Sprintf("%s, and below %d%% the kubelet evicts pods", detail, f.evictsBelow), remedy)
		case space.Free < low && warned.Level == "":
			warned = warning(detail, remedy)
		case good.Level == "" || space.Free < least:
			good, least = passed("%s, and no other folder has less", detail), space.Free
		}
	}
	return firstOf(warned, good)
}
