package reset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"hyperpack/internal/node/machine"
)

const kubeletDir = "/var/lib/kubelet"

// What the kubelet, and kubeadm for it, make in its folder. Anything else there is the operator's.
var (
	kubeletFolders = []string{
		"checkpoints", "device-plugins", "image_manager", "pki", "plugins", "plugins_registry",
		"pod-resources", "pods", "pods-api",
	}
	kubeletFiles = []string{
		"actuated_pods_state", "allocated_pods_state", "cpu_manager_state", "dra_health_state", "dra_manager_state",
		"graceful_node_shutdown_state", "memory_manager_state", "instance-config.yaml", "kubeadm-flags.env",
	}
)

type cleanKubeletDir struct{}

func (cleanKubeletDir) String() string { return "remove the kubelet's state" }

func (cleanKubeletDir) Do(_ context.Context, m *machine.Machine) error {
	for _, name := range kubeletFolders {
		if err := removeKubeletFolder(m, kubeletDir+"/"+name); err != nil {
			return err
		}
	}
	for _, name := range kubeletFiles {
		if err := m.Remove(kubeletDir + "/" + name); err != nil {
			return err
		}
	}
	return nil
}

// removeKubeletFolder only empties a folder that the operator has given a disk of its own.
func removeKubeletFolder(m *machine.Machine, folder string) error {
	dir, err := filepath.EvalSymlinks(m.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The pods' volumes are unmounted first, or removing would reach into them.
	points, err := mountPoints(m)
	for ; err == nil; points, err = mountPoints(m) {
		below := slices.DeleteFunc(slices.Clone(points), func(point string) bool { return !strings.HasPrefix(point, dir+"/") })
		if len(below) == 0 {
			break
		}
		if err := m.Kernel.Unmount(below[len(below)-1]); err != nil {
			return fmt.Errorf("unmounting %s: %w; unmount it yourself and try again", below[len(below)-1], err)
		}
	}
	if err != nil {
		return err
	}
	if _, err := os.Readlink(m.Path(folder)); err != nil && !slices.Contains(points, dir) {
		return os.RemoveAll(dir)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// mountPoints lists the host's paths of the machine's mounts, in the order in which they were made.
func mountPoints(m *machine.Machine) (points []string, err error) {
	table, err := m.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
	for _, mount := range mounts {
		points = append(points, m.Path(mount.Mountpoint))
	}
	return points, err
}
