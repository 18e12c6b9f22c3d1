package machine

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Mounts lists the machine's mounts, in the order in which they were made.
func (m *Machine) Mounts() ([]*mountinfo.Info, error) {
	table, err := m.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
}

// MountOf returns the mount on which a path is, or would be made. It is zero if the machine does not tell.
func (m *Machine) MountOf(path string) (found mountinfo.Info) {
	if target, err := filepath.EvalSymlinks(m.Path(path)); err == nil {
		path = filepath.Join("/", strings.TrimPrefix(target, m.Root))
	}
	mounts, _ := m.Mounts()
	for _, mount := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/") && len(mount.Mountpoint) >= len(found.Mountpoint) {
			found = *mount
		}
	}
	return found
}

// RemoveTree removes a folder, but nothing of what is mounted below it. It only empties a folder that the
// operator has given a disk of its own.
func (m *Machine) RemoveTree(folder string) error {
	dir, err := filepath.EvalSymlinks(m.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Volumes are unmounted first, or removing would reach into them.
	points, err := m.mountPoints()
	for ; err == nil; points, err = m.mountPoints() {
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

// mountPoints lists the host's paths of the machine's mounts.
func (m *Machine) mountPoints() (points []string, err error) {
	mounts, err := m.Mounts()
	for _, mount := range mounts {
		points = append(points, m.Path(mount.Mountpoint))
	}
	return points, err
}
