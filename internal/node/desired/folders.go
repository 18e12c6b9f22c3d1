package desired

import (
	"cmp"
	"path"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Folders returns the folders that the node of this plan needs in order to start, not yet located.
func Folders(m *machine.Machine, plan *render.Plan) []state.Folder {
	settings := &plan.Settings
	kubelet, _ := plan.Server(component.Kubelet)
	rootDir, _ := kubelet.Flags.Lookup("root-dir")
	paths := []string{
		state.Dir, builtin.VolumeDir, component.ConfigDir, component.PKIDir, path.Dir(component.KubeletConfigFile), rootDir,
	}
	if settings.ControlPlane && len(settings.EtcdServers) == 0 {
		_, dataDir := Cluster(m, plan)
		etcd, _ := plan.Server(component.Etcd)
		logDir, _ := etcd.Flags.Lookup("wal-dir")
		paths = append(paths, path.Join(cmp.Or(dataDir, render.DefaultEtcdDataDir), "member"), logDir)
	}
	var folders []state.Folder
	for _, name := range paths {
		if name != "" {
			folders = append(folders, state.Folder{Path: name})
		}
	}
	if store := cri.At(settings.RuntimeEndpoint).Store(); store != "" {
		folders = append(folders, state.Folder{Path: store, Runtime: true})
	}
	return folders
}
