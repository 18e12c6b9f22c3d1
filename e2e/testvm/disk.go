//go:build e2e

package testvm

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"hyperpack/e2e/testnode"
)

// Debian is a test node's system with Debian's kernel, what that needs to boot, and an ssh server.
var Debian = testnode.Containerd.With(
	"linux-image-cloud-amd64", "initramfs-tools", "udev", "systemd-resolved", "dropbear", "e2fsprogs")

// network has the addresses of qemu's own network, whose gateway is told to forward nothing.
const network = `[Match]
Name=eth0
[Network]
Address=` + IP + `/24
Gateway=10.0.2.2
LinkLocalAddressing=no
IPv6AcceptRA=no
`

// makeDisk writes the machine's disk, kernel and initramfs. containerd's settings stay as Debian ships them.
func (m *Machine) makeDisk(files map[string]string) {
	m.t.Helper()
	root := m.file("root")
	onHost(m.t, "cp", "--archive", "--reflink=auto", Debian.Root(m.t), root)
	for path, hostPath := range files {
		check(m.t, os.MkdirAll(filepath.Dir(root+path), 0o755))
		onHost(m.t, "cp", "--archive", "--reflink=auto", hostPath, root+path)
	}
	write := func(path, content string, mode fs.FileMode) {
		check(m.t, os.MkdirAll(filepath.Dir(root+path), 0o755))
		check(m.t, os.WriteFile(root+path, []byte(content), mode))
	}
	write("/root/.ssh/authorized_keys", string(ssh.MarshalAuthorizedKey(m.key.PublicKey())), 0o600)
	write("/etc/systemd/network/50-vm.network", network, 0o644)
	write("/etc/hostname", Name+"\n", 0o644)
	write("/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 "+Name+"\n", 0o644)
	write("/etc/machine-id", strings.Repeat("1", 32)+"\n", 0o444)
	write("/etc/fstab", "/dev/vda / ext4 defaults 0 1\n", 0o644)
	onHost(m.t, "ln", "--symbolic", "--force", "../run/systemd/resolve/stub-resolv.conf", root+"/etc/resolv.conf")
	onHost(m.t, "chroot", root, "systemctl", "--root=/", "enable", "systemd-networkd.service")
	// Housekeeping would only cost time.
	onHost(m.t, "chroot", root, "systemctl", "--root=/", "mask", "timers.target", "getty.target", "e2scrub_reap.service",
		"ldconfig.service", "systemd-hwdb-update.service", "systemd-journal-catalog-update.service")
	onHost(m.t, "sh", "-ec", `cd "$0"; mv root/boot/vmlinuz-* kernel; mv root/boot/initrd.img-* initrd`, m.dir)
	onHost(m.t, "mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, m.file("disk"), "12G")
	check(m.t, os.RemoveAll(root))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onHost(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}
