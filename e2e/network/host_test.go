//go:build e2e

package network

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/e2e/testnode"
)

// place is a network namespace, with an IPv4 and an IPv6 address.
type place struct {
	t         testing.TB
	name      string
	namespace string
	addresses []netip.Addr
}

// within opens sockets there.
func (p *place) within(open func() error) error {
	enter := func(namespace *os.File) { must(p.t, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)) }
	runtime.LockOSThread()
	here, err := os.Open("/proc/thread-self/ns/net")
	must(p.t, err)
	defer here.Close()
	there, err := os.Open(p.namespace)
	must(p.t, err)
	defer there.Close()
	enter(there)
	err = open()
	enter(here)
	runtime.UnlockOSThread()
	return err
}

func (p *place) texts() []string { return []string{p.addresses[0].String(), p.addresses[1].String()} }

func (p *place) listen(address string) (listener net.Listener) {
	must(p.t, p.within(func() (err error) { listener, err = net.Listen("tcp", address); return err }))
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

// host is a test node's disk and a network namespace of its own, in which nothing is booted.
type host struct {
	place
	pid    string
	ranges []netip.Prefix
	object *corev1.Node
	agent  *exec.Cmd
}

// holdNamespaces puts a disk in memory over the system $1, with this binary $2 as the program $3, and waits for its input to end.
const holdNamespaces = `mount -t tmpfs tmpfs "$0"; cd "$0"; mkdir upper work root
	mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
	mount -t proc proc root/proc; mount -t sysfs -o ro sysfs root/sys; mount --bind /dev root/dev
	touch "root$3"; mount --bind "$2" "root$3"
	exec chroot root sh -c 'echo ready; exec cat'`

func newHost(t testing.TB, name string) *host {
	self, err := os.Executable()
	must(t, err)
	holder := exec.Command("unshare", "--net", "--mount", "sh", "-ec", holdNamespaces,
		t.TempDir(), testnode.Containerd.Root(t), self, program)
	holder.Stderr = os.Stderr
	input, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	t.Cleanup(func() { input.Close(); _ = holder.Wait() })
	_, err = bufio.NewReader(output).ReadString('\n')
	must(t, err)
	pid := strconv.Itoa(holder.Process.Pid)
	return &host{place: place{t: t, name: name, namespace: "/proc/" + pid + "/ns/net"}, pid: pid}
}

func (h *host) path(name string) string { return filepath.Join("/proc", h.pid, "root", name) }

func (h *host) write(name, text string) {
	must(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	must(h.t, os.WriteFile(h.path(name), []byte(text), 0o644))
}

func (h *host) command(args ...string) *exec.Cmd {
	command := exec.Command("nsenter", append([]string{"--target", h.pid, "--mount", "--net", "--root", "--wd", "--"}, args...)...)
	// Package testnode would otherwise give the agent, which is this binary, yet another mount namespace.
	command.Env = []string{"PATH=/usr/sbin:/usr/bin", "TESTNODE_PRIVATE_MOUNTS=yes"}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (h *host) try(script string) (string, error) {
	output, err := h.command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %s: %w\n%s", h.name, script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (h *host) shell(script string) string {
	h.t.Helper()
	output, err := h.try(script)
	must(h.t, err)
	return output
}

// await repeats a script until its output holds want.
func (h *host) await(want, script string) {
	h.t.Helper()
	testnode.Until(h.t, fmt.Sprintf("%q from %s", want, script), func() error {
		output, err := h.try(script)
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("it printed %q", output)
		}
		return err
	})
}
