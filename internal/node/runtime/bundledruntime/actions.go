package bundledruntime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

const asideSuffix = ".new"

// unpack extracts a runtime's folder atomically, after checking that its programs run on this host.
type unpack struct {
	archive string
	runtime *releaseinfo.Runtime
}

func (a unpack) String() string {
	return fmt.Sprintf("unpack containerd %s and runc %s into %s", a.runtime.Containerd, a.runtime.Runc, folderOf(a.runtime))
}

func (a unpack) Do(ctx context.Context, m *machine.Machine) error {
	folder := folderOf(a.runtime)
	aside := folder + asideSuffix
	defer os.RemoveAll(m.Path(aside))
	archive, err := os.Open(a.archive)
	if err != nil {
		return fmt.Errorf("%w; install the release again", err)
	}
	defer archive.Close()
	if err := m.Apply(ctx, removeFolder(aside), machine.MakeDir{Path: aside}); err != nil {
		return err
	}
	if err := bundled.Unpack(ctx, archive, a.runtime, m.Path(aside)); err != nil {
		return fmt.Errorf("unpacking the runtime into %s: %w", state.RuntimeDir, err)
	}
	// systemd starts no service from a file with the label that /var/lib hands down.
	if m.Exists("/sys/fs/selinux/enforce") {
		if _, err := m.Run(ctx, "chcon", "--recursive", "--reference=/usr/bin", m.Path(aside)); err != nil {
			return err
		}
	}
	runc := []string{m.Path(path.Join(aside, bundled.BinDir, bundled.Runc)), "--version"}
	if loader := path.Join(aside, bundled.Loader); m.Exists(loader) {
		// By itself it would take the libraries of the folder that is in use.
		runc = append([]string{m.Path(loader), "--inhibit-rpath", "", "--library-path", m.Path(path.Join(aside, bundled.LibDir))}, runc...)
	}
	if _, err := m.Run(ctx, runc...); err != nil {
		return fmt.Errorf("the release's runc does not run on this host: %w; %s", err, useTheHosts)
	}
	if err := removeFolder(folder).Do(ctx, m); err != nil {
		return err
	}
	return os.Rename(m.Path(aside), m.Path(folder))
}

// chooseBackEnd makes the bundled iptables use the legacy back end where only that works.
func chooseBackEnd(ctx context.Context, m *machine.Machine) error {
	works := func(backEnd string) bool {
		_, err := m.Run(ctx, m.Path(toolsDir+"/iptables-"+backEnd), "-w", "-S", "OUTPUT")
		return err == nil
	}
	// The legacy back end is asked last, since asking makes its table.
	if works("nft") || !works("legacy") {
		return errors.Join(ctx.Err(), removeFolder(legacyDir).Do(ctx, m))
	}
	for _, tool := range bundled.Tools() {
		if plain := strings.Replace(tool, "-legacy", "", 1); plain != tool {
			if _, err := m.WriteFile(legacyDir+"/"+plain, []byte("#!/bin/sh\nexec "+toolsDir+"/"+tool+" \"$@\"\n"), 0o755); err != nil {
				return err
			}
		}
	}
	return nil
}

// restart restarts the daemon on its current files, and waits until it answers.
type restart struct{ running bool }

func (a restart) String() string {
	if a.running {
		return "restart " + cri.BundledUnit
	}
	return "start " + cri.BundledUnit
}

func (a restart) Do(ctx context.Context, m *machine.Machine) error {
	if a.running {
		if _, err := m.Run(ctx, m.Path(binDir+"/"+bundled.Containerd), "--config="+ConfigFile, "config", "dump"); err != nil {
			return fmt.Errorf("containerd rejects its new settings, so it was not restarted: %w; fix %s", err, DropIns)
		}
		m.Notef("restarting the runtime")
	}
	// A restart would break another loader's import.
	held, err := m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	runtime := cri.Bundled()
	if err := runtimeconfig.Restart(ctx, m, runtime); err != nil {
		return err
	}
	if err := runtime.Await(ctx, m, runtimeconfig.StartLimit, runtime.Ping(m)); err != nil {
		return fmt.Errorf("%s does not serve the kubelet: %w\nYour own settings for it are in %s", cri.BundledUnit, err, DropIns)
	}
	return nil
}

type removeFolder string

func (a removeFolder) String() string { return "remove " + string(a) }

func (a removeFolder) Do(_ context.Context, m *machine.Machine) error { return m.RemoveTree(string(a)) }
