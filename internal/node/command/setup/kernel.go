package setup

import (
	"context"
	"slices"
	"strings"

	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
)

type kernelState struct {
	// files are the kernel's and logind's settings that differ on the disk.
	files []render.File
	// unloaded are the modules that are not in the kernel, and unset the sysctls with another value.
	unloaded, unset []string
	logind          machine.Unit
}

func isKernelFile(file render.File) bool {
	return file.Kind == render.Modules || file.Kind == render.Sysctl || file.Kind == render.Logind
}

func observeKernel(ctx context.Context, m *machine.Machine, w *want) (seen kernelState, err error) {
	changes, err := w.Plan.Changes(m.Root)
	if err != nil {
		return seen, err
	}
	seen.files = slices.DeleteFunc(changes.Write, func(file render.File) bool { return !isKernelFile(file) })
	// A module that is built in may have no folder of its own.
	builtIn := map[string]bool{
		"overlay":      strings.Contains(m.Text("/proc/filesystems"), "overlay"),
		"br_netfilter": m.Exists("/proc/sys/net/bridge"),
		"nf_conntrack": m.Exists("/proc/sys/net/netfilter/nf_conntrack_max"),
	}
	for _, file := range w.Plan.Files {
		for line := range strings.Lines(string(file.Data)) {
			name := strings.TrimSpace(line)
			if file.Kind == render.Modules && !strings.HasPrefix(name, "#") && !builtIn[name] && !m.Exists("/sys/module/"+name) {
				seen.unloaded = append(seen.unloaded, name)
			}
		}
	}
	for name, value := range w.Plan.Sysctls() {
		if strings.TrimSpace(m.Text(render.SysctlPath(name))) != value {
			seen.unset = append(seen.unset, name)
		}
	}
	if slices.ContainsFunc(seen.files, func(file render.File) bool { return file.Kind == render.Logind }) {
		seen.logind, err = m.Units.Show(ctx, "systemd-logind.service")
	}
	return seen, err
}

// planKernel writes the kernel's settings, and does now what systemd does with those files at boot.
func planKernel(_ *want, seen kernelState) ([]machine.Action, error) {
	actions := writeFiles(seen.files)
	for _, name := range seen.unloaded {
		actions = append(actions, tuneKernel{"load the module " + name, []string{"modprobe", name}})
	}
	if len(seen.unset) > 0 {
		// It reads every file, so an operator's later one wins now as it will at boot.
		command := []string{"/usr/lib/systemd/systemd-sysctl"}
		for _, name := range seen.unset {
			command = append(command, "--prefix="+name)
		}
		actions = append(actions, tuneKernel{"set " + strings.Join(seen.unset, ", "), command})
	}
	if seen.logind.Running() {
		// Older versions have no reload, and a restart would end graphical sessions.
		actions = append(actions, tuneKernel{"reload systemd-logind", []string{"systemctl", "kill", "--signal=HUP", seen.logind.Name}})
	}
	return actions, nil
}

// tuneKernel only warns if it fails: the verdict shows whether pods work all the same.
type tuneKernel struct {
	what    string
	command []string
}

func (tuneKernel) optional() {}

func (a tuneKernel) String() string { return a.what }

func (a tuneKernel) Do(ctx context.Context, m *machine.Machine) error {
	if _, err := m.Run(ctx, a.command...); err != nil {
		m.Notef("warning: %v", err)
	}
	return nil
}

func writeFiles(files []render.File) (actions []machine.Action) {
	for _, file := range files {
		actions = append(actions, machine.WriteFile{Path: file.Path, Data: string(file.Data), Mode: file.Mode})
	}
	return actions
}
