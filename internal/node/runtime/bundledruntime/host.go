package bundledruntime

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// oldestSystemd is the first that can give runc's driver a cpuset on cgroup v2.
	oldestSystemd  = 244
	seccompLibrary = "libseccomp.so.2"
	useTheHosts    = "or install containerd, and set CONTAINER_RUNTIME_ENDPOINT in " + component.KubeEnvFile + " to its socket"
)

// Shortfall says why a host cannot run a runtime, and what to do about it.
type Shortfall struct{ Reason, Remedy string }

func (s *Shortfall) Error() string { return s.Reason + "; " + s.Remedy }

// Host is what a machine has of the things that a bundled runtime needs.
type Host struct {
	// Glibc is "" where there is none, and Systemd 0 where it does not tell.
	Glibc      string
	HasSeccomp bool
	Systemd    int
	// Lacks names the missing programs, and KernelLacks the kernel's features.
	Lacks, KernelLacks []string
	// NoExec and OnOverlay are of the file systems for the programs and for the images.
	NoExec, OnOverlay bool
	Space             machine.Space
	// Unpacked are the folders of programs that are there. OwnSnapshotter says that the operator names one.
	Unpacked       []string
	OwnSnapshotter bool
}

var (
	glibcBanner = regexp.MustCompile(`GNU C Library [^\n]*?version (\d+\.\d+)`)
	systemdLine = regexp.MustCompile(`^systemd (\d+)`)
	snapshotter = regexp.MustCompile(`(?m)^\s*snapshotter\s*=\s*["'](\w+)`)
)

// libraries returns the files of a name in the usual folders, whose names differ between distributions.
func libraries(m *machine.Machine, name string) (files []string) {
	for _, dir := range []string{"/usr/lib64", "/lib64", "/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*", "/usr/lib", "/lib"} {
		files = append(files, m.Glob(dir+"/"+name)...)
	}
	return files
}

// ObserveHost changes nothing.
func ObserveHost(ctx context.Context, m *machine.Machine) (h Host) {
	for _, file := range libraries(m, "libc.so.6") {
		if match := glibcBanner.FindStringSubmatch(m.Text(file)); match != nil {
			h.Glibc = match[1]
			break
		}
	}
	h.HasSeccomp = len(libraries(m, seccompLibrary)) > 0
	banner, _ := m.Run(ctx, "systemctl", "--version")
	if match := systemdLine.FindStringSubmatch(banner); match != nil {
		h.Systemd, _ = strconv.Atoi(match[1])
	}
	lacks := func(list *[]string, name string, has bool) {
		if !has {
			*list = append(*list, name)
		}
	}
	lacks(&h.Lacks, "/bin/sh", m.Exists("/bin/sh"))
	lacks(&h.Lacks, "mount", m.Programs.Has("mount"))

	for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		_, err := os.Lstat(m.Path("/proc/self/ns/" + kind))
		lacks(&h.KernelLacks, kind+" namespaces", err == nil)
	}
	lacks(&h.KernelLacks, "seccomp", strings.Contains(m.Text("/proc/self/status"), "\nSeccomp:"))
	for _, file := range m.Glob(DropIns) {
		for _, match := range snapshotter.FindAllStringSubmatch(m.Text(file), -1) {
			h.OwnSnapshotter = match[1] != "overlayfs"
		}
	}
	if !h.OwnSnapshotter && !strings.Contains(m.Text("/proc/filesystems"), "overlay") {
		_, err := m.Run(ctx, "modprobe", "--dry-run", "overlay")
		lacks(&h.KernelLacks, "the overlay file system", err == nil || ctx.Err() != nil)
	}

	h.NoExec = slices.Contains(strings.Split(m.MountOf(state.RuntimeDir).Options, ","), "noexec")
	h.OnOverlay = m.MountOf(state.RuntimeStore).FSType == "overlay"
	h.Space, _ = m.Space(state.RuntimeDir) // One that tells no size is taken to have room.
	h.Unpacked = m.Glob(state.RuntimeDir + "/" + folderPrefix + "*")
	return h
}

// Judge returns nil if the host can run the runtime.
func (h Host) Judge(runtime *releaseinfo.Runtime) *Shortfall {
	has, _ := version.ParseGeneric(h.Glibc)
	// It is nil for a runtime that has its own libraries.
	needs, _ := version.ParseGeneric(runtime.Glibc)
	short := func(remedy, format string, a ...any) *Shortfall {
		return &Shortfall{fmt.Sprintf(format, a...), remedy}
	}
	const mib = 1 << 20
	switch {
	case needs != nil && has == nil:
		return short("use a system that has it, "+useTheHosts,
			"the bundled runtime needs glibc %s, and this host has no glibc", runtime.Glibc)
	case needs != nil && has.LessThan(needs):
		return short("upgrade the system, "+useTheHosts,
			"the bundled runtime needs glibc %s, and this host has %s", runtime.Glibc, h.Glibc)
	case needs != nil && !h.HasSeccomp:
		return short("install that", "the bundled runtime needs %s, which this host lacks", seccompLibrary)
	case h.Systemd > 0 && h.Systemd < oldestSystemd:
		return short("upgrade the system, "+useTheHosts,
			"the bundled runtime needs systemd %d, and this host has %d", oldestSystemd, h.Systemd)
	case len(h.Lacks) > 0:
		return short("install that", "the bundled runtime needs %s, which this host lacks", strings.Join(h.Lacks, " and "))
	case len(h.KernelLacks) > 0:
		return short("boot a kernel that has that, with its modules", "the kernel lacks %s", strings.Join(h.KernelLacks, " and "))
	case h.NoExec:
		return short("mount a file system there that allows programs, "+useTheHosts,
			"%s is on a file system that is mounted noexec", state.RuntimeDir)
	case h.OnOverlay && !h.OwnSnapshotter:
		return short("mount a disk there", "%s is on an overlay, which cannot hold the containers' overlays", state.RuntimeStore)
	case h.Space.Size > 0 && h.Space.Free < runtime.Size && !slices.Contains(h.Unpacked, folderOf(runtime)):
		return short("make room on that disk", "%s has %d MiB free, and the bundled runtime needs %d MiB",
			state.RuntimeDir, h.Space.Free/mib, (runtime.Size+mib-1)/mib)
	}
	return nil
}

// Missing is the shortfall of a release with no bundled runtime, on a node that is set to use one.
func Missing(tag string) *Shortfall {
	return &Shortfall{
		"release " + tag + " carries no runtime, and this node is set to use the bundled one",
		"use a release that was built with `runtime: true`, " + useTheHosts + " and run `hyperkube node configure`",
	}
}
