package setup

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/runtime/runtimeconfig"
)

func (w *want) archives() []images.Archive {
	return images.OfRelease(w.Slot.Platform(), w.Slot.Dir, w.Slot.Binary)
}

type runtimeSeen struct {
	runtimeconfig.Seen
	// Stopped are the runtime's units that exist and do not run.
	Stopped []string
	// Loaded says that every image is there, and pinned.
	Loaded   bool
	CgroupV2 bool
	// HadKubelet says that a kubelet that is not set-up's has run here, and may have pods to come back to.
	HadKubelet bool
	// CNI is as the running daemon has it, and RestartedCNI as its files do.
	CNI, RestartedCNI cniSeen
}

type cniSeen struct {
	Folders  podnet.Folders
	Networks podnet.Files
}

func observeCNI(m *machine.Machine, settings runtimeconfig.Settings) (seen cniSeen, err error) {
	if seen.Folders, err = podnet.ReadFolders(m, settings.CNIConfDir, settings.CNIBinDirs); err == nil {
		seen.Networks, err = podnet.ReadFiles(m, seen.Folders.ConfigDir())
	}
	return seen, err
}

func observeRuntime(ctx context.Context, m *machine.Machine, w *want) (seen runtimeSeen, err error) {
	runtime := cri.Of(w.Node)
	loader, err := images.NewLoader(m, runtime)
	if err != nil {
		return seen, err
	}
	if seen.Seen, err = runtimeconfig.Observe(ctx, m, runtime); err != nil {
		return seen, err
	}
	if seen.Silence == nil {
		// If it cannot tell, loading will say why.
		seen.Loaded, _ = loader.Loaded(ctx, w.archives())
	} else if seen.Stopped, err = stoppedUnits(ctx, m, runtime); err != nil {
		return seen, err
	}
	seen.CgroupV2, seen.HadKubelet = m.Exists("/sys/fs/cgroup/cgroup.controllers"), m.Exists(component.KubeletKubeconfig)
	if seen.CNI, err = observeCNI(m, seen.Settings); err == nil {
		seen.RestartedCNI, err = observeCNI(m, seen.AfterRestart())
	}
	return seen, err
}

func stoppedUnits(ctx context.Context, m *machine.Machine, runtime cri.Runtime) ([]string, error) {
	names := []string{runtime.Unit()}
	if runtime.Name == cri.Docker {
		names = append(names, cri.DockerShimUnit)
	}
	units, err := m.ShowUnits(ctx, names...)
	return slices.DeleteFunc(names, func(name string) bool { return !units[name].Exists || units[name].Running() }), err
}

// planRuntime leaves a runtime that runs, holds the release's images, and can start a pod offline.
func planRuntime(w *want, seen runtimeSeen) (actions []machine.Action, err error) {
	archives := w.archives()
	configure, err := runtimeconfig.Plan(seen.Seen, runtimeconfig.Spec{
		Sandbox:       images.SandboxName(w.Slot.Release, w.Slot.Platform()),
		Sandboxes:     func(name string) bool { return images.Holds(archives, name) },
		SystemdCgroup: takesSystemdDriver(w, seen),
		Proxy:         w.Plan.ProxyEnvironment(),
		Mirrors:       w.Env.RegistryMirrors,
		FirstSetUp:    w.Before == nil,
	})
	if err != nil {
		return nil, err
	}
	// The host's runtime and its settings are the operator's, so only the operator's set-up restarts it.
	if w.kind == repair && runtimeconfig.Restarts(configure) {
		configure = nil
	}
	cni := seen.CNI
	if runtimeconfig.Restarts(configure) {
		cni = seen.RestartedCNI
	}
	// A node that has run must still come up after a boot, as far as it can.
	if err := cni.Networks.Obstacle(!w.Node.NoBridge); err != nil && w.Before == nil {
		return nil, err
	}
	if len(seen.Stopped) > 0 {
		actions = append(actions, machine.Systemctl{Verb: "start", Flags: []string{"--no-block"}, Units: seen.Stopped})
	}
	// The images come first: the sandbox image must be there before the runtime is told of it.
	if !seen.Loaded {
		actions = append(actions, loadImages{seen.Runtime, archives})
	}
	return slices.Concat(actions, configure, cni.Folders.Plan(w.bridgedBeside(cni.Networks.Other()))), nil
}

// takesSystemdDriver is true only where no pod would be caught between the two drivers, and the
// operator has not chosen the other.
func takesSystemdDriver(w *want, seen runtimeSeen) bool {
	return !w.choosesCgroupfs() && seen.CgroupV2 && w.Before == nil && !seen.HasPods && !seen.HadKubelet
}

func (w *want) choosesCgroupfs() bool {
	for _, server := range w.Plan.Servers {
		if driver, _ := server.Flags.Lookup("cgroup-driver"); server.Name == component.Kubelet && driver == cri.Cgroupfs {
			return true
		}
	}
	driver, _ := w.Plan.Settings.Args[component.Kubelet].Lookup("cgroup-driver")
	return driver == cri.Cgroupfs
}

// loadImages waits for the runtime, and gives it what it lacks of the archives.
type loadImages struct {
	Runtime  cri.Runtime
	Archives []images.Archive
}

func (a loadImages) String() string { return "load the release's images into " + a.Runtime.Name }

func (a loadImages) Do(ctx context.Context, m *machine.Machine) error {
	loader, err := images.NewLoader(m, a.Runtime)
	if err == nil {
		err = loader.Ready(ctx)
	}
	if err == nil {
		_, err = loader.Load(ctx, a.Archives)
	}
	return err
}
