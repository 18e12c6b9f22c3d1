package reset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

// rolloutUnit is a transient one, so no release has its file.
const rolloutUnit = "hyperkube-rollout.service"

// Uninstall is a reset that goes on to remove all that was installed.
type Uninstall struct{ Purge, Force bool }

// Run returns a line that says what is left to do. If it is cut short, another run finishes: the binary goes last.
func (u Uninstall) Run(ctx context.Context, m *machine.Machine) (string, error) {
	// Either may hold the node's lock for long, and a rollout would install again.
	if err := turnOff([]string{rolloutUnit, installtree.BackupUnit}).Do(ctx, m); err != nil {
		return "", err
	}
	held, err := stopSetUp(ctx, m, u.Force)
	if err != nil {
		return "", err
	}
	defer held.Close()
	slot, err := installed.InUse(m)
	if err != nil && !errors.Is(err, installed.ErrEmpty) {
		return "", err
	}
	site, elsewhere := locate(m, slot), otherInstaller(ctx, m)
	var actions []machine.Action
	if slot != nil {
		if _, actions, err = planReset(ctx, m, slot.Release, u.Force); err != nil {
			return "", err
		}
		actions = append(actions, turnOff(installtree.Units(slot.Release)))
	}
	// A full disk is a reason to uninstall.
	if err := state.UninstallFile.Write(m, site); err != nil {
		m.Notef("warning: %v", err)
	}
	if err := m.Apply(ctx, actions...); err != nil {
		return "", err
	}
	if err := u.restoreRuntime(ctx, m, site); err != nil {
		return "", err
	}
	if err := u.removeFiles(ctx, m, site); err != nil {
		return "", err
	}
	nameKept(m, site)
	if elsewhere != "" {
		return "the node is removed; " + elsewhere, nil
	}
	return "hyperkube is uninstalled", removeReleases(ctx, m)
}

// locate finds where the node keeps its things: by its records, by an earlier uninstall's, or by the kube-env that a reset has kept.
func locate(m *machine.Machine, slot *installed.Slot) *state.Uninstall {
	// A damaged record is as good as none.
	node, _ := state.ReadIfAny(m)
	if earlier, _ := state.UninstallFile.Read(m); earlier != nil && (node == nil || !m.Exists(component.KubeEnvFile)) {
		return earlier
	}
	settings, _ := backup.ReadSettings(m)
	site := &state.Uninstall{BackupDir: settings.Dir}
	if node == nil && slot != nil {
		node = fromKubeEnv(m, slot.Release)
		if env, err := slot.Release.KubeEnv.Read(m.Path(KeptKubeEnv)); err == nil {
			site.BackupDir = cmp.Or(env.Backup.Dir, site.BackupDir)
		}
	} else if node != nil {
		site.RuntimeEndpoint = node.RuntimeEndpoint
	}
	if node != nil {
		site.Name, site.EtcdDataDir = node.Name, node.EtcdDataDir
	}
	site.Name = cmp.Or(site.Name, strings.ToLower(strings.TrimSpace(m.Text("/proc/sys/kernel/hostname"))))

	owned, _ := state.ReadOwned(m)
	placement, _ := state.CNIFile.Read(m)
	generated, _ := render.Generated(m.Root)
	files := slices.Concat(owned.Files, slices.Collect(maps.Keys(placement.Copies)), backup.NodeFiles())
	for _, file := range generated {
		files = append(files, file.Path)
	}
	for _, file := range files {
		site.Folders = state.Union(site.Folders, path.Dir(file))
	}
	return site
}

// turnOff ends units that a reset leaves on, whoever started them.
func turnOff(units []string) machine.Action {
	return machine.Step("turn off the release's units", func(ctx context.Context, m *machine.Machine) error {
		shown, err := m.ShowUnits(ctx, units...)
		if err != nil {
			return err
		}
		for _, name := range units {
			actions := stopUnit(name, shown[name])
			if shown[name].State == "failed" {
				actions = append(actions, machine.Systemctl{Verb: "reset-failed", Units: []string{name}})
			}
			if err := m.Apply(ctx, actions...); err != nil {
				return err
			}
		}
		return nil
	})
}

// restoreRuntime undoes set-up's edits of the host's runtime, and takes the releases' images from it.
func (u Uninstall) restoreRuntime(ctx context.Context, m *machine.Machine, site *state.Uninstall) error {
	runtime, missing := cri.Detect(m)
	used := site.RuntimeEndpoint != "" && !cri.At(site.RuntimeEndpoint).IsBundled()
	if used && missing == nil {
		runtime = cri.At(site.RuntimeEndpoint)
	} else if site.RuntimeEndpoint != "" && len(runtimeconfig.Edited(m)) == 0 {
		// The host's runtime has never served this node.
		return nil
	}
	if err := m.Apply(ctx, runtimeconfig.Restore(m, runtime)...); err != nil || missing != nil || !state.ImagesFile.Exists(m) {
		return err
	}
	loader, err := images.NewLoader(m, runtime)
	if err == nil {
		err = runtime.Await(ctx, m, runtimeconfig.StartLimit, runtime.Ping(m))
	}
	if err == nil {
		err = loader.Unload(ctx)
	}
	if err != nil && (ctx.Err() != nil || used && !u.Force) {
		return fmt.Errorf("removing the release's images: %w; start %s and try again, or add --force to leave them", err, runtime.Unit())
	} else if err != nil {
		m.Notef("warning: any images of the release stay in %s: %v", runtime.Name, err)
	}
	return runtimeconfig.ForgetCRIOPins().Do(ctx, m)
}

// otherInstaller says how to remove a release that something else has put in /usr. It is "" for one that is ours to remove.
func otherInstaller(ctx context.Context, m *machine.Machine) string {
	switch manager := installed.Packaged(ctx, m); {
	case m.Exists("/usr/lib/extension-release.d/extension-release.hyperkube"):
		return "to remove the system extension too, delete its hyperkube.raw and run `systemd-sysext refresh`"
	case manager != nil:
		return "to remove the package too, run `" + manager.Remove + "`"
	case runtimeconfig.ReadOnly(m, installed.CurrentDir):
		return "the release stays, since /usr is read-only"
	}
	return ""
}

func removeReleases(ctx context.Context, m *machine.Machine) error {
	store, err := installed.Open(m.Root)
	if err != nil {
		return err
	}
	defer store.Close()
	folders, err := store.RemoveOutside()
	if err != nil {
		return err
	}
	removeEmpty(ctx, m, folders)
	if err := m.Units.Do(ctx, "daemon-reload"); err != nil {
		return err
	}
	// A lock that is removed is no lock, so it goes last. An install that waits for it would lose its new files.
	if err := store.RemoveSlots(); err != nil {
		return err
	}
	return removeData(m, state.RunDir)
}
