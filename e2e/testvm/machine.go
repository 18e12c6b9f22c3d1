//go:build e2e

// Package testvm boots Debian's own kernel in an emulated machine, for what a test node cannot show: cgroup v2, real
// modules, and a power cut that loses unsynced writes. Emulation is about 30 times slower than the host. The machine
// has no way out, and its ssh port is forwarded from the host's loopback. Making its disk needs root.
package testvm

import (
	"context"
	"crypto/ed25519"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"hyperpack/e2e/testnode"
)

// The machine's host name, and the address of its eth0.
const (
	Name = "vm"
	IP   = "10.0.2.15"
)

const qemu = "qemu-system-x86_64"

// processor has no vector or AES instructions beyond SSE4: emulating those is slower than the plain code.
const processor = "Nehalem"

var kernelArguments = []string{
	"root=/dev/vda", "rw", "console=ttyS0", "quiet", "net.ifnames=0",
	// For speed. Code at a random address would be translated anew for each process.
	"mitigations=off", "norandmaps", "init_on_alloc=0", "tsc=reliable", "nowatchdog", "cryptomgr.notests",
	// Nothing reaches the disk until it is synced, so that what a power cut loses does not depend on its moment.
	"rootflags=commit=3600", "sysctl.vm.dirty_writeback_centisecs=0", "sysctl.vm.dirty_expire_centisecs=360000",
	"sysctl.vm.dirty_background_ratio=70", "sysctl.vm.dirty_ratio=80",
}

// Machine is one emulated machine. Its disk outlives a power cut, and is removed when the test ends.
type Machine struct {
	t   *testing.T
	dir string
	key ssh.Signer
	// ctx ends early enough before the test's time limit to leave time for the journals.
	ctx      context.Context
	emulator *exec.Cmd
	client   *ssh.Client
}

// New returns a machine that is not yet booted. At each path in files, its disk has a copy of that file of the host.
func New(t *testing.T, files map[string]string) *Machine {
	t.Helper()
	testnode.Require(t, qemu, "mke2fs", "chroot")
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	m := &Machine{t: t, dir: t.TempDir(), ctx: t.Context()}
	m.key, err = ssh.NewSignerFromKey(private)
	check(t, err)
	if deadline, ok := t.Deadline(); ok {
		ctx, cancel := context.WithDeadline(m.ctx, deadline.Add(-journalLimit))
		t.Cleanup(cancel)
		m.ctx = ctx
	}
	t.Cleanup(func() {
		if t.Failed() {
			m.LogState()
		}
		m.PowerCut()
	})
	m.makeDisk(files)
	return m
}

func (m *Machine) file(name string) string { return filepath.Join(m.dir, name) }

// Boot powers the machine on, and returns once it takes commands. Services may still be starting.
func (m *Machine) Boot() {
	m.t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(m.t, err)
	address := free.Addr().String()
	check(m.t, free.Close())
	console, err := os.Create(m.file("console"))
	check(m.t, err)
	defer console.Close()
	emulator := exec.Command(qemu, "-accel", "tcg,thread=multi", "-cpu", processor, "-smp", "2", "-m", "6G",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci",
		"-kernel", m.file("kernel"), "-initrd", m.file("initrd"), "-append", strings.Join(kernelArguments, " "),
		// The host keeps its power, so its cache is as good as a disk.
		"-drive", "file="+m.file("disk")+",format=raw,if=virtio,cache=unsafe",
		"-nic", "user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:"+address+"-"+IP+":22")
	emulator.Stdout, emulator.Stderr = console, console
	emulator.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(m.t, emulator.Start())
	m.emulator = emulator
	m.until("the machine to boot", time.Second, func() (err error) {
		m.client, err = m.dial(address)
		return err
	})
}

// PowerCut ends the emulator, and with it all that the machine's kernel has not yet written to the disk.
func (m *Machine) PowerCut() {
	if m.emulator != nil {
		_ = m.emulator.Process.Kill()
		_ = m.emulator.Wait() // It reports the kill.
	}
	if m.client != nil {
		m.client.Close()
	}
	m.emulator, m.client = nil, nil
}
