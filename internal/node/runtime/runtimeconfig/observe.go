// Package runtimeconfig finds how a container runtime is configured, and plans the few changes that a
// node needs: the sandbox image, the cgroup driver, the proxy and mirrors.
package runtimeconfig

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Settings are those of a runtime that matter to a node. One that it does not tell is empty.
type Settings struct {
	Sandbox string
	// Handlers are containerd's ways to run a container, by name.
	Handlers   map[string]machine.RuntimeHandler
	CNIBinDirs []string
	CNIConfDir string
	// HostsPath lists the folders in which containerd looks for registries' settings.
	HostsPath string
}

// Seen is a runtime as it was found.
type Seen struct {
	Runtime cri.Runtime
	Unit    machine.Unit
	// Silence is why the runtime does not answer, or nil if it does.
	Silence error
	// Settings are the running daemon's as far as it tells them, and else what it will start with.
	Settings Settings
	// HasPods says that pods run, or may.
	HasPods bool

	// unreadable is why the runtime's files tell nothing.
	unreadable error
	// foreign says that the daemon behind the socket is not the unit's, so that we cannot restart it.
	foreign    bool
	containerd containerd
	// proxy holds the content of our two files for the proxy.
	proxy       map[string]string
	mirrorProxy mirrorProxySeen
	// trustChanged says that the daemon has not read the host's CAs as they are now.
	trustChanged bool
	last         state.RuntimeChange
}

// Observe looks at a runtime, which need not be running. It changes nothing.
func Observe(ctx context.Context, m *machine.Machine, runtime cri.Runtime) (seen Seen, err error) {
	seen = Seen{Runtime: runtime, Unit: machine.Unit{Name: runtime.Unit()}, proxy: map[string]string{}}
	if m.HasSystemd() {
		if seen.Unit, err = m.Units.Show(ctx, runtime.Unit()); err != nil {
			return seen, err
		}
	}
	if seen.last, err = state.RuntimeChangeFile.Read(m); err != nil {
		return seen, err
	}
	for _, file := range proxyFiles(runtime.Unit()) {
		seen.proxy[file] = m.Text(file)
	}
	if seen.mirrorProxy, err = observeMirrorProxy(ctx, m); err != nil {
		return seen, err
	}
	var live machine.RuntimeConfig
	if live, seen.Silence = runtime.Ask(ctx, m); seen.Silence != nil {
		live = machine.RuntimeConfig{}
	}
	seen.HasPods, seen.trustChanged = hasPods(ctx, m, seen), seen.Silence == nil && TrustChanged(m, runtime)
	switch runtime.Name {
	case cri.Docker:
		seen.Settings.Sandbox, seen.unreadable = dockerSandbox(ctx, m)
	case cri.CRIO:
		seen.Settings, seen.unreadable = crioSettings(ctx, m)
	default:
		if runtime.IsBundled() && !seen.Unit.Exists {
			// The files that would be found are the host's containerd's.
			break
		}
		if live.PID > 1 {
			seen.foreign = !strings.Contains(m.Text(fmt.Sprintf("/proc/%d/cgroup", live.PID)), "/"+runtime.Unit())
		}
		seen.containerd, seen.unreadable = observeContainerd(ctx, m, seen, live.PID)
		seen.Settings = overlay(seen.containerd.Settings, live)
	}
	return seen, ctx.Err()
}

func hasPods(ctx context.Context, m *machine.Machine, seen Seen) bool {
	if seen.Silence != nil {
		// Containers outlive their daemon.
		return len(m.Glob("/run/containerd/io.containerd.runtime.v2.task/k8s.io/*")) > 0
	}
	pods, err := machine.Ask(ctx, seen.Runtime.On(m).Pods)
	return err != nil || slices.ContainsFunc(pods, func(pod machine.Pod) bool { return pod.Running })
}

// overlay puts what the daemon says of itself over what its files say.
func overlay(s Settings, live machine.RuntimeConfig) Settings {
	s.Sandbox, s.CNIConfDir = cmp.Or(live.SandboxImage, s.Sandbox), cmp.Or(live.CNI.ConfDir, s.CNIConfDir)
	if len(live.Containerd.Runtimes) > 0 {
		s.Handlers = live.Containerd.Runtimes
	}
	if dirs := binDirs(live.CNI.BinDir, live.CNI.BinDirs); len(dirs) > 0 {
		s.CNIBinDirs = dirs
	}
	return s
}

// binDirs chooses as containerd does: the older key wins.
func binDirs(one string, several []string) []string {
	if one != "" {
		return []string{one}
	}
	return several
}

// AfterRestart returns the settings that a restart would bring, which its operator may have changed.
func (s Seen) AfterRestart() Settings {
	if s.containerd.Stale && s.unreadable == nil {
		return s.containerd.Settings
	}
	return s.Settings
}

// Sandbox returns the image that the runtime starts pods from, or "" if it does not tell.
func (s Seen) Sandbox() (string, error) {
	if s.Settings.Sandbox == "" {
		return "", s.unreadable
	}
	return s.Settings.Sandbox, nil
}

var dockerSandboxFlag = regexp.MustCompile(`--pod-infra-container-image[= ]([^\s;]+)`)

func dockerSandbox(ctx context.Context, m *machine.Machine) (string, error) {
	command, err := m.Run(ctx, "systemctl", "show", "--property=ExecStart", cri.DockerShimUnit)
	if match := dockerSandboxFlag.FindStringSubmatch(command); match != nil {
		return match[1], nil
	}
	return "", err
}
