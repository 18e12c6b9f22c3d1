//go:build e2e

package testnode

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// machine is what the node's first process needs to know.
type machine struct {
	Root, Name, IP string
	Cgroups        []cgroup
}

// cgroup is the node's place in one of the host's hierarchies.
type cgroup struct {
	// Mount is where the hierarchy is mounted, and Controllers is empty for cgroup v2.
	Mount, Controllers, Dir string
}

// Boot powers the node on, and returns once systemd takes commands. Services may still be starting.
func (n *Node) Boot() {
	n.t.Helper()
	description, err := json.Marshal(machine{Root: n.Root, Name: n.Name, IP: n.IP, Cgroups: n.cgroups()})
	check(n.t, err)
	console, err := os.Create(filepath.Join(n.dir, "console"))
	check(n.t, err)
	defer console.Close()
	command := exec.Command("/proc/self/exe")
	command.Env = []string{machineVariable + "=" + string(description), "PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	command.Stdout, command.Stderr = console, console
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
		Setsid:     true,
	}
	wired, err := command.StdinPipe()
	check(n.t, err)
	check(n.t, command.Start())
	n.init = command
	n.cable.connect(n.t, n.pid(), fmt.Sprintf("02:00:00:00:%02x:%02x", n.number>>8, n.number&0xff))
	check(n.t, wired.Close())
	Until(n.t, n.Name+" to boot", func() error {
		// Until systemd runs, the namespaces still show the host's files, and its systemctl.
		if name, _ := os.ReadFile("/proc/" + n.pid() + "/comm"); string(name) != "systemd\n" {
			if printed, _ := os.ReadFile(console.Name()); len(printed) > 0 {
				n.t.Fatalf("%s did not boot: %s", n.Name, printed)
			}
			return errors.New("systemd has not started")
		}
		_, err := n.Try("systemctl", "is-active", "basic.target")
		return err
	})
}

// PowerCut kills every process of the node at once. Its mounts, /run and routes are gone with them;
// unlike in a real power cut, writes that were not yet synced still reach the disk.
func (n *Node) PowerCut() {
	n.t.Helper()
	if n.init == nil {
		return
	}
	n.cable.disconnect(n.t)
	_ = n.init.Process.Kill()
	_ = n.init.Wait() // It reports the kill.
	n.init = nil
	for _, group := range n.cgroups() {
		Until(n.t, "the cgroups of "+n.Name+" to empty", func() error { return removeCgroup(group.Dir) })
	}
}

// Shutdown switches the node off as an operator would, and returns when it is off.
func (n *Node) Shutdown() {
	n.t.Helper()
	// The command may be ended before it can report.
	_, refusal := n.Try("systemctl", "poweroff")
	Until(n.t, n.Name+" to shut down", func() error {
		if status, _ := os.ReadFile("/proc/" + n.pid() + "/status"); !strings.Contains(string(status), "(zombie)") {
			return errors.Join(errors.New("it still runs"), refusal)
		}
		return nil
	})
	n.PowerCut()
}

// IsOn reports whether the node has power.
func (n *Node) IsOn() bool { return n.init != nil }

// Reboot cuts the power and boots again.
func (n *Node) Reboot() {
	n.t.Helper()
	n.PowerCut()
	n.Boot()
}

// cgroups places the node below the test's own cgroups, so that their limits still hold.
func (n *Node) cgroups() []cgroup {
	var groups []cgroup
	mounts := readLines(n.t, "/proc/self/mounts")
	for _, line := range readLines(n.t, "/proc/self/cgroup") {
		membership := strings.SplitN(line, ":", 3)
		controllers, own := membership[1], membership[2]
		first, _, _ := strings.Cut(controllers, ",")
		for _, mount := range mounts {
			fields := strings.Fields(mount)
			point, kind, options := fields[1], fields[2], strings.Split(fields[3], ",")
			if kind == "cgroup2" && controllers == "" || kind == "cgroup" && slices.Contains(options, first) {
				groups = append(groups, cgroup{point, controllers, filepath.Join(point, own, filepath.Base(n.dir))})
				break
			}
		}
	}
	return groups
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

func readLines(t testing.TB, path string) []string {
	data, err := os.ReadFile(path)
	check(t, err)
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}
