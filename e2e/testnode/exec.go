//go:build e2e

package testnode

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// commandLimit turns a command that hangs into a failure with the node's journal.
const commandLimit = 8 * time.Minute

func (n *Node) pid() string {
	n.t.Helper()
	if n.init == nil {
		n.t.Fatalf("%s is not booted", n.Name)
	}
	return strconv.Itoa(n.init.Process.Pid)
}

// Command returns a command that will run inside the node, as root.
func (n *Node) Command(ctx context.Context, args ...string) *exec.Cmd {
	n.t.Helper()
	enter := []string{"--target", n.pid(), "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--"}
	command := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	command.Env = []string{"HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "KUBECONFIG=/etc/kubernetes/admin.conf"}
	command.WaitDelay = time.Second
	return command
}

// Try runs a command in the node and returns its stdout. The error holds all that it printed.
func (n *Node) Try(args ...string) (string, error) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stdout, stderr strings.Builder
	command := n.Command(ctx, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %s: %w\n%s%s", n.Name, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Run is Try for a command that must succeed. It trims the space around the output.
func (n *Node) Run(args ...string) string {
	n.t.Helper()
	output, err := n.Try(args...)
	check(n.t, err)
	return strings.TrimSpace(output)
}

// Shell runs a script that must succeed, under `sh -e`.
func (n *Node) Shell(script string) string {
	n.t.Helper()
	return n.Run("sh", "-ec", script)
}

// Await repeats a command until it succeeds and its output holds want, and returns that output.
func (n *Node) Await(want string, args ...string) (output string) {
	n.t.Helper()
	Until(n.t, fmt.Sprintf("%q from %s", want, strings.Join(args, " ")), func() (err error) {
		if output, err = n.Try(args...); err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("it printed %q", output)
		}
		return err
	})
	return strings.TrimSpace(output)
}

// patience is generous, since a busy machine is not a failure.
const patience = 4 * time.Minute

// Until polls until condition returns nil, and fails the test with its last error if it never does.
func Until(t testing.TB, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Path returns where a path of the node's disk is on the host. What the node mounts, such as /run
// and /tmp, is not there.
func (n *Node) Path(path string) string { return filepath.Join(n.Root, path) }

// LivePath returns where the host finds a path as the booted node sees it, mounts included.
func (n *Node) LivePath(path string) string { return filepath.Join("/proc", n.pid(), "root", path) }

// WriteFile puts a file on the node's disk, whether or not it is booted.
func (n *Node) WriteFile(path, content string, mode fs.FileMode) {
	n.t.Helper()
	aside := filepath.Join(filepath.Dir(n.Path(path)), ".testnode-aside")
	check(n.t, os.MkdirAll(filepath.Dir(n.Path(path)), 0o755))
	check(n.t, os.WriteFile(aside, []byte(content), mode))
	check(n.t, os.Rename(aside, n.Path(path)))
}

// Copy puts a copy of a file or folder of the host on the node's disk.
func (n *Node) Copy(hostPath, path string) {
	n.t.Helper()
	check(n.t, os.MkdirAll(filepath.Dir(n.Path(path)), 0o755))
	onHost(n.t, "cp", "--archive", "--reflink=auto", "--no-target-directory", "--remove-destination", hostPath, n.Path(path))
}
