//go:build e2e

// Package testnode boots throwaway Debian machines for tests: a real systemd and containerd in
// namespaces of their own, with no route to the host or beyond. It needs root.
//
// With TESTNODE_HOLD set to a duration, a failed test keeps its nodes running that long and prints
// the command that opens a shell in each. TESTNODE_NEWER lists packages that every node takes from
// a later Debian, each as NAME/SUITE.
package testnode

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// Node is one machine. Its disk outlives a power cut, and is removed when the test ends.
type Node struct {
	// Name is the host name, and IP the address of eth0.
	Name, IP string
	// Root is the node's disk on the host. Tests may fill it before Boot.
	Root string

	t testing.TB
	*hardware
}

// hardware is what every view of a node shares.
type hardware struct {
	dir    string
	number int
	cable  *cable
	// init is the first process, while the node has power.
	init *exec.Cmd
}

var made atomic.Int32

// New returns a node that is not yet booted, with a fresh copy of the system as its disk.
func New(t testing.TB, system System) *Node {
	t.Helper()
	source := system.Root(t)
	// Not t.TempDir: its long names would overflow the paths of sockets.
	dir, err := os.MkdirTemp("", "testnode-") //nolint:usetesting // See above.
	check(t, err)
	number := int(made.Add(1))
	n := &Node{
		Name: "node" + strconv.Itoa(number), IP: fmt.Sprintf("192.0.2.%d", 10+number%240),
		Root: filepath.Join(dir, "root"), t: t, hardware: &hardware{dir: dir, number: number, cable: newCable(t)},
	}
	t.Cleanup(n.discard)
	n.makeDisk(source)
	n.WriteFile("/etc/hostname", n.Name+"\n", 0o644)
	n.WriteFile("/etc/hosts", "127.0.0.1 localhost\n"+n.IP+" "+n.Name+"\n", 0o644)
	n.WriteFile("/etc/resolv.conf", "", 0o644)
	n.WriteFile("/etc/machine-id", fmt.Sprintf("%016x%016x\n", os.Getpid(), number), 0o444)
	if slices.Contains(system, "containerd") {
		n.WriteFile("/etc/containerd/config.toml", containerdConfig, 0o644)
	} else {
		n.FitBundledRuntime()
	}
	return n
}

// Start returns a booted node.
func Start(t testing.TB, system System) *Node {
	t.Helper()
	n := New(t, system)
	n.Boot()
	return n
}

// For returns the node with its failures reported to t, for use in a subtest.
func (n *Node) For(t testing.TB) *Node {
	view := *n
	view.t = t
	return &view
}

func (n *Node) discard() {
	if n.t.Failed() && n.init != nil {
		n.logState()
		if hold, err := time.ParseDuration(os.Getenv("TESTNODE_HOLD")); err == nil {
			fmt.Fprintf(os.Stderr, "holding %s for %s: nsenter --all --target %s\n", n.Name, hold, n.pid())
			time.Sleep(hold)
		}
	}
	n.PowerCut()
	n.removeDisk()
}

func (n *Node) logState() {
	state, _ := n.Try("sh", "-c", `systemctl --failed --no-legend; systemctl list-jobs --no-legend
		journalctl --no-hostname --lines=60 --unit='hyperkube*'
		journalctl --no-hostname --lines=40 | cut -c-300`)
	n.t.Logf("state of %s:\n%s", n.Name, state)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onHost(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
	return string(output)
}
