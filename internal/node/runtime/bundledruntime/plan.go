// Package bundledruntime runs the container runtime that is bundled in a release, beside any that the host has.
//
// Each runtime is unpacked into a folder named for its digest, and one link names the folder in use. The daemon
// and its shims know only paths through that link, so the folder can be replaced under running pods.
package bundledruntime

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

// Spec is the runtime that a node should run.
type Spec struct {
	Runtime *releaseinfo.Runtime
	// Archive is a path of the host.
	Archive string
	Sandbox string
	// Cgroupfs says that the operator has chosen that driver.
	Cgroupfs bool
	// Proxy holds KEY=value for the daemon's environment.
	Proxy   []string
	Mirrors []kubeenv.Mirror
}

// Seen is the runtime as it was found.
type Seen struct {
	unit machine.Unit
	// current is the folder that the link names. whole says that it has every program.
	current string
	whole   bool
	folders []string
	// texts holds our files by path, and dropIns the operator's.
	texts    map[string]string
	dropIns  []string
	access   runtimeconfig.Access
	cgroupV2 bool
	// configPath lists the folders of registries' settings, and emptyHosts the folders in ours that have no file.
	configPath string
	emptyHosts []string
	// trustChanged says that the daemon has not read the host's CAs as they are now.
	trustChanged bool
}

const folderPrefix = "programs-"

func folderOf(runtime *releaseinfo.Runtime) string {
	return fmt.Sprintf("%s/%s%.16s", state.RuntimeDir, folderPrefix, runtime.SHA256)
}

func isWhole(m *machine.Machine, folder string) bool {
	return !slices.ContainsFunc([]string{bundled.Containerd, bundled.Ctr, bundled.Shim, bundled.Runc}, func(program string) bool {
		return !m.Exists(path.Join(folder, bundled.BinDir, program))
	})
}

func current(m *machine.Machine) string {
	target, _ := os.Readlink(m.Path(cri.BundledPrograms)) // With no link, no folder is in use.
	return path.Join(state.RuntimeDir, target)
}

// InPlace reports whether set-up has put this runtime's programs in use.
func InPlace(m *machine.Machine, runtime *releaseinfo.Runtime) bool {
	return current(m) == folderOf(runtime) && isWhole(m, folderOf(runtime)) && m.Exists(cri.BundledUnitFile)
}

// Observe changes nothing. It fails on a file of the operator's that containerd could not read.
func Observe(ctx context.Context, m *machine.Machine) (seen Seen, err error) {
	seen = Seen{
		current: current(m), folders: m.Glob(state.RuntimeDir + "/" + folderPrefix + "*"),
		texts:    map[string]string{startedFile: m.Text(startedFile)},
		cgroupV2: m.Exists("/sys/fs/cgroup/cgroup.controllers"), trustChanged: runtimeconfig.TrustChanged(m, cri.Bundled()),
		configPath: mirrorsDir + ":" + runtimeconfig.ImportedConfigPath(m, DropIns) + ":" + anyMirrorDir,
	}
	seen.access = runtimeconfig.ObserveAccess(m, cri.BundledUnit, seen.configPath)
	seen.emptyHosts = slices.DeleteFunc(m.Glob(mirrorsDir+"/*"), func(folder string) bool { return len(m.Glob(folder+"/*")) > 0 })
	seen.whole = isWhole(m, seen.current)
	for _, file := range append(daemonFiles(Spec{}, false, ""), serverFiles()...) {
		seen.texts[file.Path] = m.Text(file.Path)
	}
	if seen.dropIns, err = runtimeconfig.ReadImports(m, DropIns); err != nil || !m.HasSystemd() {
		return seen, err
	}
	seen.unit, err = m.Units.Show(ctx, cri.BundledUnit)
	return seen, err
}

// systemdCgroup is chosen once, since running pods cannot move from one driver to the other.
func (s Seen) systemdCgroup(spec Spec) bool {
	if fixed := s.texts[FixedFile]; fixed != "" {
		return strings.Contains(fixed, systemdDriver)
	}
	return s.cgroupV2 && !spec.Cgroupfs
}

func (s Seen) writes(files []machine.WriteFile) (actions []machine.Action) {
	for _, file := range files {
		if s.texts[file.Path] != file.Data {
			actions = append(actions, file)
		}
	}
	return actions
}

// Plan returns the actions that start the specified runtime, with at most one restart, which no pod notices.
func Plan(s Seen, spec Spec) (actions []machine.Action, err error) {
	if s.unit.Masked {
		return nil, fmt.Errorf("%s is masked, and the node cannot work without it; run `systemctl unmask %[1]s`", cri.BundledUnit)
	}
	mirrors, err := s.access.Mirrors(spec.Mirrors)
	if err != nil {
		return nil, err
	}
	folder, files := folderOf(spec.Runtime), daemonFiles(spec, s.systemdCgroup(spec), s.configPath)
	changes := slices.Concat(s.writes(files), s.writes(serverFiles()), s.access.Proxy(spec.Proxy))
	if s.current != folder {
		// Writing the next file in the same folder syncs the link to disk.
		changes = append(changes, machine.Step("link "+cri.BundledPrograms+" to "+path.Base(folder), func(_ context.Context, m *machine.Machine) error {
			return renameio.Symlink(path.Base(folder), m.Path(cri.BundledPrograms))
		}))
	}
	// An unsalted digest of a proxy's password, or of a registry's, is for root alone.
	started := machine.WriteFile{Path: startedFile, Mode: 0o600, Data: fmt.Sprintf("%x\n", sha256.Sum256(
		fmt.Appendf(nil, "%q %q %q %q", spec.Runtime.SHA256, files, s.dropIns, spec.Proxy)))}

	// A folder that is not in use may have been half removed.
	if s.current != folder || !s.whole {
		actions = append(actions, unpack{spec.Archive, spec.Runtime})
	}
	// Even an empty folder hides the operator's.
	for _, empty := range s.emptyHosts {
		actions = append(actions, removeFolder(empty))
	}
	actions = append(actions, mirrors...)
	enable := machine.Systemctl{Verb: "enable", Flags: []string{"--no-reload"}, Units: []string{cri.BundledUnit}}
	switch {
	case len(changes) > 0 || s.texts[startedFile] != started.Data || s.trustChanged && s.unit.Running():
		// Until this file is written again, any later run restarts the daemon. Only such a run reads it, so it is not listed.
		actions = slices.Concat(actions, []machine.Action{machine.Step("", machine.WriteFile{Path: startedFile, Mode: 0o600}.Do)}, changes, []machine.Action{
			machine.Step("", chooseBackEnd), enable, machine.Systemctl{Verb: "daemon-reload"}, restart{s.unit.Running()}, machine.Step("", started.Do),
		})
	case !s.unit.Enabled:
		actions = append(actions, enable)
	}
	for _, other := range s.folders {
		if other != folder {
			actions = append(actions, removeFolder(other))
		}
	}
	return actions, nil
}
