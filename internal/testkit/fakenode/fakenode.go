// Package fakenode is a machine.Machine for unit tests: real files in a temporary folder, with a
// systemd, a runtime, a kubelet and an API server that behave like the real ones in what set-up sees.
// It shows what our code decides. Only the end-to-end tests show that the decisions are right.
package fakenode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hyperpack/internal/node/machine"
)

// ErrInjected is the failure that FailAt asks for.
var ErrInjected = machine.Permanent(errors.New("an injected failure"))

// Node is one fake machine. A test sets its fields between runs, and not during one.
type Node struct {
	*machine.Machine
	T testing.TB

	// Addresses are the interfaces', and Free gives the room below a path where it is not ample.
	Addresses []machine.Address
	Free      map[string]int64
	// Installed holds the programs on PATH, and this binary's components, by name.
	Installed map[string]Program
	// Cluster is the API server that this node reaches. A worker shares that of its control plane.
	Cluster *Cluster
	// RuntimeConfig is what the runtime tells of itself, and Images holds an ID for each name.
	RuntimeConfig  machine.RuntimeConfig
	RuntimeVersion string
	Images         map[string]string
	Containerd     Containerd
	// Crashes holds, for each server that exits whenever it is started, the log that it leaves.
	Crashes map[string]string
	// CrashesWhile ends a server's crashes, once its function returns false. That may use the Machine only for files.
	CrashesWhile map[string]func() bool
	// KubeletVersion is what the kubelet reports.
	KubeletVersion string

	// Changes lists the calls that changed something, and Notes what the user was told.
	Changes, Notes []string
	// FailAt, if not 0, makes that entry of Changes fail, counting from 1.
	FailAt int

	// mutex is held by every call of the Machine, so that work may run side by side.
	mutex sync.Mutex
	now   time.Time
	units map[string]*unit
	pods  []*pod
	// serial tells one start of a unit or a pod from another.
	serial int
}

// Program stands in for one. It runs with the node's mutex held, so it may use the Machine only for files.
type Program func(machine.Command) (string, error)

// New returns a sound machine named node1, on which containerd runs and nothing is installed.
func New(t testing.TB) *Node {
	t.Helper()
	n := &Node{
		T: t, now: time.Now().Truncate(time.Second), units: map[string]*unit{}, Cluster: newCluster(t),
		Free: map[string]int64{}, Images: map[string]string{}, Crashes: map[string]string{}, KubeletVersion: Version,
	}
	n.Machine = &machine.Machine{
		Root: memoryDir(t), Units: systemd{n}, Programs: programs{n}, Kernel: kernel{n}, Clock: clock{n},
		Runtime: func(string) machine.Runtime { return runtime{n} }, Connect: n.connect, Resolve: n.resolve,
		Etcd: func(access machine.EtcdAccess) machine.Etcd { return etcdClient{n, access.URL} },
		Notef: func(format string, a ...any) {
			defer n.enter()()
			n.Notes = append(n.Notes, fmt.Sprintf(format, a...))
		},
	}
	n.Installed = map[string]Program{"kubeadm": n.kubeadm, "kubectl": n.kubectl, "cp": n.cp, "etcd": n.etcd}
	n.SetIdentity("node1", "192.0.2.11")
	n.Write("/run/systemd/system/.keep", "")
	n.furnish()
	return n
}

// memoryDir returns a temporary folder in memory, on a system that has one. Every file is synced
// as it is written, which on a disk takes most of a test's time.
func memoryDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "fakenode-") //nolint:usetesting // See above.
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// SetIdentity gives the machine a host name and an address.
func (n *Node) SetIdentity(name, address string) {
	n.Write("/proc/sys/kernel/hostname", name+"\n")
	n.Write("/etc/machine-id", "id-of-"+address+"\n")
	n.Addresses = []machine.Address{
		{IP: netip.MustParseAddr("127.0.0.1"), Device: "lo", MTU: 65536},
		{IP: netip.MustParseAddr(address), Subnet: netip.MustParsePrefix(address + "/24").Masked(), Device: "eth0", MTU: 1500, Default: true},
	}
}

// Write puts a file on the machine, as its operator would.
func (n *Node) Write(name, text string) {
	n.T.Helper()
	n.must(os.MkdirAll(path.Dir(n.Path(name)), 0o755))
	n.must(os.WriteFile(n.Path(name), []byte(text), 0o644))
}

// Delete removes a file or a folder.
func (n *Node) Delete(name string) { n.must(os.RemoveAll(n.Path(name))) }

// Files returns the mode and content of each file on the disk, which /proc and /run are not.
func (n *Node) Files() map[string]string {
	files := map[string]string{}
	n.must(filepath.WalkDir(n.Root, func(name string, entry fs.DirEntry, err error) error {
		name = strings.TrimPrefix(name, n.Root)
		if name == "/proc" || name == "/run" {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		files[name] = fmt.Sprintf("%s %s", info.Mode(), n.Text(name))
		return err
	}))
	return files
}

// Running lists the enabled units, the active units and the running pods.
func (n *Node) Running() (running []string) {
	defer n.enter()()
	for _, name := range slices.Sorted(maps.Keys(n.units)) {
		if u := n.units[name]; u.enabled || u.active {
			running = append(running, fmt.Sprintf("%s enabled=%t active=%t", name, u.enabled, u.active))
		}
	}
	for _, p := range n.pods {
		running = append(running, "pod "+p.Name)
	}
	slices.Sort(running)
	return running
}

// Said returns all that the user was told.
func (n *Node) Said() string { return strings.Join(n.Notes, "\n") }

func (n *Node) must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatal(err)
	}
}

// enter begins a call, lets the servers catch up with what has changed, and returns the call's end.
func (n *Node) enter() func() {
	n.mutex.Lock()
	n.simulate()
	return n.mutex.Unlock
}

// Change notes a call that changes something, and fails if it is the one to. It is for Programs.
func (n *Node) Change(words ...string) error {
	n.Changes = append(n.Changes, strings.Join(words, " "))
	if len(n.Changes) == n.FailAt {
		return ErrInjected
	}
	return nil
}

type programs struct{ *Node }

func (p programs) Has(name string) bool { return p.Installed[name] != nil }

func (p programs) Run(ctx context.Context, command machine.Command) (string, error) {
	defer p.enter()()
	program := p.Installed[path.Base(command.Args[0])]
	if program == nil {
		return "", fmt.Errorf("%s: %w", command.Args[0], fs.ErrNotExist)
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return program(command)
}

// Prints returns a program that only prints.
func Prints(output string) Program {
	return func(machine.Command) (string, error) { return output, nil }
}

type kernel struct{ *Node }

func (k kernel) Addresses() []machine.Address { return k.Node.Addresses }

func (k kernel) Space(name string) (machine.Space, error) {
	const size = 100 << 30
	space := machine.Space{Free: size / 2, Size: size}
	// Sorted, so that the deepest folder wins.
	for i, dir := range slices.Sorted(maps.Keys(k.Free)) {
		if strings.HasPrefix(name+"/", strings.TrimSuffix(k.Path(dir), "/")+"/") {
			space.Device, space.Free = uint64(i+1), k.Free[dir]
		}
	}
	return space, nil
}

func (kernel) Sync(name string) error {
	_, err := os.Stat(name)
	return err
}

// Unmount takes the point's last line out of /proc/self/mountinfo.
func (k kernel) Unmount(point string) error {
	defer k.enter()()
	const table = "/proc/self/mountinfo"
	point = strings.TrimPrefix(point, k.Root)
	lines := slices.Collect(strings.Lines(k.Text(table)))
	for i, line := range slices.Backward(lines) {
		if strings.Fields(line)[4] == strings.ReplaceAll(point, " ", `\040`) {
			if err := k.Change("umount", point); err != nil {
				return err
			}
			k.Write(table, strings.Join(slices.Delete(lines, i, i+1), ""))
			return nil
		}
	}
	return fmt.Errorf("%s is not mounted", point)
}

type clock struct{ *Node }

func (c clock) Now() time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.now
}

func (c clock) Sleep(ctx context.Context, duration time.Duration) error {
	c.Pass(duration)
	return context.Cause(ctx)
}

// Pass moves the node's clock.
func (n *Node) Pass(duration time.Duration) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.now = n.now.Add(duration)
}
