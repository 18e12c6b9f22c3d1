package restore

import (
	"context"
	"os"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// actions take the machine from the staged data to where set-up can run. Any of them may be done again.
func (s *seen) actions() []machine.Action {
	pending := state.Restoring{Arguments: []string{s.request.File}}
	if len(s.request.Identities) > 0 {
		pending.Arguments = append(pending.Arguments, "--identity", "KEY-FILE")
	}
	if s.request.KeepVolumes {
		pending.Arguments = append(pending.Arguments, "--keep-volumes")
	}
	if s.request.EnvName != "" {
		pending.Arguments = append(pending.Arguments, "--env", s.request.EnvName)
	}
	owned := s.owned
	for _, file := range s.backup.Files {
		if file.Owned {
			owned.Files = state.Union(owned.Files, file.Path)
		}
	}
	actions := []machine.Action{state.OwnedFile.Set(&owned), state.RestoringFile.Set(pending)}
	if s.units[installtree.ConfigureUnit].Exists && s.present != nil {
		// A run that still waits for the old cluster gives way to one that waits for our lock.
		restart := machine.Systemctl{Verb: "restart", Flags: []string{"--no-block"}, Units: []string{installtree.ConfigureUnit}}
		actions = append(actions, restart)
	}
	actions = slices.Concat(actions, s.stop(), s.putFiles())
	// Only after the swap is the data ours, for a reset to remove with the keys.
	server, _ := s.plan.Server(component.Etcd)
	ownData := state.OwnedFile.Set(new(owned.WithServers([]state.Server{{Name: component.Etcd, Unit: server.Unit}})))
	actions = append(actions,
		etcd.Swap{Staged: s.staged, Aside: s.dataAside()}, ownData, etcd.ForgetPeers(),
		// Set-up then stores the Secrets anew, as the key's file says.
		machine.RemoveFile{Path: state.EncryptionFile.Path},
		// A rotation goes on from where the restored cluster says that it is.
		machine.RemoveFile{Path: state.RotationFile.Path},
		machine.Step("record the cluster", s.recordCluster), state.NodeFile.Set(new(s.node())),
	)
	if s.present == nil && s.backup.Never {
		actions = append(actions, backup.Record{Schedule: kubeenv.Never})
	}
	return append(actions, machine.RemoveFile{Path: state.RestoringFile.Path})
}

// stop ends the servers, whose caches are of the old data. Workloads go on running.
func (s *seen) stop() []machine.Action {
	if s.present == nil {
		return nil
	}
	servers := state.Owned{}.WithServers(s.present.Servers)
	units := slices.DeleteFunc(servers.Units, func(name string) bool { return !s.units[name].Running() })
	actions := []machine.Action{machine.Note("stopping the servers")}
	if server, _ := s.present.Server(component.APIServer); slices.Contains(units, server.Unit) {
		actions = append(actions, machine.Kill(server.Unit))
	}
	return append(actions, etcd.Stop(s.present, units, servers.Pods)...)
}

// toWrite returns the files that the machine has otherwise, and those that it lacks.
func (s *seen) toWrite() (replaced, missing []backup.File) {
	// Another control plane's files do not displace this one's own.
	fromAnother := s.present != nil && s.present.Name != s.backup.Node.Name
	files := slices.DeleteFunc(slices.Clone(s.backup.Files), func(file backup.File) bool { return file.Path == component.KubeEnvFile })
	for _, file := range append(files, backup.File{Path: component.KubeEnvFile, Mode: 0o600, Data: s.envText}) {
		own := fromAnother || slices.Contains(s.linked, file.Path)
		switch now, has := s.files[file.Path]; {
		case !has:
			missing = append(missing, file)
		case now != string(file.Data) && (!own || backup.IsKey(file.Path) || file.Path == component.KubeEnvFile):
			replaced = append(replaced, file)
		}
	}
	return replaced, missing
}

func (s *seen) putFiles() (actions []machine.Action) {
	replaced, missing := s.toWrite()
	if len(replaced) > 0 {
		actions = append(actions, machine.Step("make the folder "+s.filesAside(), func(_ context.Context, m *machine.Machine) error {
			return os.MkdirAll(m.Path(s.filesAside()), 0o700)
		}))
	}
	for _, file := range replaced {
		actions = append(actions, machine.WriteFile{Path: s.filesAside() + file.Path, Data: s.files[file.Path], Mode: 0o600})
	}
	for _, file := range slices.Concat(replaced, missing) {
		actions = append(actions, machine.WriteFile{Path: file.Path, Data: string(file.Data), Mode: file.Mode})
	}
	return actions
}

// node returns a record by which set-up finds a cluster that exists, with data that is fit for the installed
// release, and no server that is known to run on it.
func (s *seen) node() state.Node {
	release, settings := s.slot.Release, s.plan.Settings
	node := *desired.NewRecord(&settings)
	if s.present != nil {
		node = *s.present
		node.Servers = slices.Clone(node.Servers)
	}
	node.Tag, node.Kubernetes, node.Etcd = release.Tag, release.Kubernetes, release.Etcd
	node.APIServer, node.EtcdDataDir, node.Snapshotted, node.DNS = s.plan.APIServer(), settings.EtcdDataDir, false, ""
	for i := range node.Servers {
		node.Servers[i].Inputs = ""
	}
	return node
}

// recordCluster stores what the cluster was made with, and its settings. With none, it is as a cluster that has not stored them yet.
func (s *seen) recordCluster(_ context.Context, m *machine.Machine) (err error) {
	if s.backup.Cluster == nil {
		err = m.Remove(state.ClusterFile.Path)
	} else {
		err = s.backup.Cluster.Write(m)
	}
	switch {
	case err != nil:
		return err
	case s.backup.Settings == nil:
		return m.Remove(state.SettingsFile.Path)
	}
	return s.backup.Settings.Write(m)
}
