// Package reset takes a machine out of its cluster, and leaves the release and the operator's files.
package reset

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/state"
)

// KeptKubeEnv is where the kube-env goes, so that the node does not set itself up again at once.
const KeptKubeEnv = component.KubeEnvFile + ".reset"

// Data lists the folders that a reset would remove, and whose loss cannot be undone.
func Data(ctx context.Context, m *machine.Machine, release *releaseinfo.Release) ([]string, error) {
	s, err := observe(ctx, m, release)
	return s.data(), err
}

// Run stops all that set-up started, and removes all that it made. If it is cut short, another run finishes.
// With force it also wipes a control plane that cannot be taken out of etcd, and a node that has lost a disk.
func Run(ctx context.Context, m *machine.Machine, release *releaseinfo.Release, force bool) error {
	held, err := stopSetUp(ctx, m, force)
	if err != nil {
		return err
	}
	defer held.Close()
	s, actions, err := planReset(ctx, m, release, force)
	if err != nil {
		return err
	}
	settings, _ := backup.ReadSettings(m)
	stays := leftovers(m, settings.Dir, s.Node.EtcdDataDir)
	if err := m.Apply(ctx, append(actions, machine.RemoveFile{Path: state.UninstallFile.Path}, s.awaitKubeEnv())...); err != nil {
		return err
	}
	nameLeftovers(m, stays)
	return nil
}

// stopSetUp returns the node's lock.
func stopSetUp(ctx context.Context, m *machine.Machine, force bool) (*os.File, error) {
	// Otherwise the keys would be removed, and the next cluster would find the old data. A damaged record is ignored.
	if folders, err := state.MountsFile.Read(m); err == nil && !force {
		if err := mounts.Check(m, state.MountsFile, folders...); err != nil {
			return nil, fmt.Errorf("nothing was removed: %w, or add --force", err)
		}
	}
	// A set-up that is under way would hold the lock. An uninstall may have removed its units.
	if m.Exists(installtree.UnitDir + "/" + installtree.StartUnit) {
		if err := m.Units.Do(ctx, "stop", installtree.StartUnit, installtree.ConfigureUnit); err != nil {
			return nil, err
		}
	}
	return m.WaitForLock(ctx, machine.NodeLock)
}

func planReset(ctx context.Context, m *machine.Machine, release *releaseinfo.Release, force bool) (seen, []machine.Action, error) {
	s, err := observe(ctx, m, release)
	if err != nil {
		return s, nil, err
	}
	leave, err := members.ObserveDeparture(ctx, m).Plan(force)
	return s, append(leave, s.plan()...), err
}

func stopUnit(name string, unit machine.Unit) []machine.Action {
	switch {
	case unit.Exists && unit.On():
		return []machine.Action{machine.Systemctl{Verb: "disable", Flags: []string{"--now"}, Units: []string{name}}}
	case unit.Running():
		return []machine.Action{machine.Systemctl{Verb: "stop", Units: []string{name}}}
	}
	return nil
}

func (s seen) plan() (actions []machine.Action) {
	units := s.units()
	// One by one, since the monitor would bring back what stops before it.
	for _, name := range units {
		actions = append(actions, stopUnit(name, s.Units[name])...)
	}
	// Under a kubelet that set-up never ran, the pods and their rules are someone else's.
	ranKubelet := slices.Contains(units, component.Kubelet+".service")
	if ranKubelet {
		actions = append(actions, machine.Step("remove every pod", removePods))
	}
	if s.KubeEnv {
		actions = append(actions, machine.Step("rename the kube-env to "+KeptKubeEnv, keepKubeEnv))
	}
	if ranKubelet && s.Release.Has(component.Proxy) {
		actions = append(actions, machine.Step("remove kube-proxy's rules", cleanProxyRules))
	}
	actions = append(actions, s.Teardown...)
	if ranKubelet {
		actions = append(actions, machine.Step("remove the kubelet's state", cleanKubeletDir))
	}
	actions = append(actions, s.BundledTeardown...)
	for _, folder := range slices.Concat(s.data(), s.Bundles) {
		actions = append(actions, removeFolder(folder))
	}
	for _, file := range s.files(ranKubelet) {
		actions = append(actions, machine.RemoveFile{Path: file})
	}
	return append(actions, machine.Step("remove set-up's records", func(_ context.Context, m *machine.Machine) error { return state.Forget(m) }))
}

func (s seen) awaitKubeEnv() machine.Action {
	if s.Units[installtree.StartUnit].Masked || s.Units[installtree.ConfigureUnit].Masked {
		return machine.Warning("set-up's units are masked, so it will not start by itself")
	}
	return machine.Systemctl{Verb: "start", Units: []string{installtree.StartUnit}}
}

// units lists those that are hyperkube's to turn off, the helpers first.
func (s seen) units() []string {
	servers := slices.Clone(s.Owned.Units)
	for _, file := range s.Generated {
		if file.Kind == render.UnitConfig && s.Owned.Unlisted {
			servers = append(servers, file.Component+".service")
		}
	}
	helpers := []string{installtree.MonitorUnit, installtree.ReconcileUnit, installtree.NetworkUnit, installtree.ImagesUnit, installtree.BackupTimer}
	servers = slices.DeleteFunc(state.Union(servers), func(name string) bool {
		return slices.Contains(helpers, name) || name == installtree.StartUnit
	})
	// The last to start stops first: an API server whose etcd is gone takes minutes to end.
	order := func(unit string) int {
		if c, _ := component.Find(strings.TrimSuffix(unit, ".service")); c.Server != nil {
			return c.Server.StartOrder
		}
		return 0
	}
	slices.SortStableFunc(servers, func(a, b string) int { return order(b) - order(a) })
	return append(helpers, servers...)
}

// byKubeadm reports whether kubeadm has made the node's servers and credentials, from set-up's configuration.
func (s seen) byKubeadm() bool {
	return desired.ProfileOf(&s.Node).ByKubeadm && slices.Contains(s.units(), component.Kubelet+".service")
}

// data leaves an etcd's folder alone unless set-up, or kubeadm after it, ran that etcd.
func (s seen) data() []string {
	ours := s.byKubeadm() || slices.Contains(s.Owned.Pods, component.Etcd) ||
		slices.Contains(s.Owned.Units, component.Etcd+".service") ||
		slices.ContainsFunc(s.Generated, func(file render.File) bool { return file.Component == component.Etcd })
	return slices.DeleteFunc(slices.Clone(s.Stored), func(folder string) bool { return !ours && folder != state.SnapshotDir })
}

// files has the generated ones last: where there is no record, they show a second run what is ours.
func (s seen) files(ranKubelet bool) []string {
	files := append(slices.Concat(s.Owned.Files, backup.NodeFiles()), state.InterruptedMark, state.MemberFile.Path, state.BalancerFile.Path,
		state.GuardFile.Path, state.MountsFile.Path, state.ReleaseFilesFile.Path)
	if ranKubelet {
		// A worker's kubelet writes this itself.
		files = append(files, component.KubeletKubeconfig)
	}
	if s.Owned.Unlisted || s.byKubeadm() {
		files = append(files, s.unlisted()...)
	}
	for _, file := range s.Generated {
		files = append(files, file.Path)
	}
	return files
}

// unlisted returns the files of a node that has no owned.json, or that kubeadm set up.
func (s seen) unlisted() []string {
	ofEtcd := s.Node.EtcdDataDir != ""
	files := append(slices.Clone(s.Credentials), component.BootstrapKubeconfig, kubeadm.ConfigFile)
	if s.byKubeadm() {
		files = append(files, component.KubeletConfigFile)
		for _, c := range component.Servers() {
			if s.Node.ControlPlane && c.Server.ControlPlane && (c.Name != component.Etcd || ofEtcd) {
				files = append(files, c.ManifestFile())
			}
		}
	}
	return files
}
