//go:build e2e

package testnode

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// privateVariable tells the test program that it already has a mount namespace of its own.
const privateVariable = "TESTNODE_PRIVATE_MOUNTS"

// enterPrivateMounts starts the test program again in its own mount namespace, so that a run which is killed leaves
// nothing mounted. It must be called on the main thread.
func enterPrivateMounts() {
	if os.Getenv(privateVariable) != "" || unix.Unshare(unix.CLONE_NEWNS) != nil {
		return
	}
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	program, err := os.Executable()
	must(err)
	must(unix.Exec(program, os.Args, append(os.Environ(), privateVariable+"=yes")))
}

// makeDisk copies the system but for /usr, which is nearly all of it and becomes an overlay. The whole cannot be
// one, since containerd makes overlays of its own under /var.
func (n *Node) makeDisk(source string) {
	n.t.Helper()
	upper, work := filepath.Join(n.dir, "usr"), filepath.Join(n.dir, "work")
	for _, dir := range []string{n.Path("/usr"), upper, work} {
		check(n.t, os.MkdirAll(dir, 0o755))
	}
	entries, err := os.ReadDir(source)
	check(n.t, err)
	args := []string{"--archive", "--reflink=auto", "--target-directory", n.Root}
	for _, entry := range entries {
		if entry.Name() != "usr" {
			args = append(args, filepath.Join(source, entry.Name()))
		}
	}
	onHost(n.t, "cp", args...)
	// Volatile: a sync there would wait for the whole of the host's disk, and a node's power cut loses nothing anyway.
	options := fmt.Sprintf("lowerdir=%s/usr,upperdir=%s,workdir=%s,redirect_dir=on,volatile", source, upper, work)
	check(n.t, unix.Mount("overlay", n.Path("/usr"), "overlay", 0, options))
}

func (n *Node) removeDisk() {
	// It is not mounted if making the disk failed, and RemoveAll reports any other failure.
	_ = unix.Unmount(n.Path("/usr"), unix.MNT_DETACH)
	check(n.t, os.RemoveAll(n.dir))
}
