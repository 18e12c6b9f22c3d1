package fakenode

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"sync"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/treetest"
)

// Libc is the file of the machine's C library.
const Libc = "/usr/lib/x86_64-linux-gnu/libc.so.6"

// runtimeRuns takes the host's containerd and a bundled one for the same, with the same images and pods.
func (n *Node) runtimeRuns() bool { return n.runs("containerd") || n.runs("hyperkube-containerd") }

// MakeBare takes the host's runtime away, and leaves what a bundled one needs.
func (n *Node) MakeBare() {
	delete(n.units, runtimeUnit)
	n.Delete(unitDir + runtimeUnit)
	n.Delete("/run/containerd")
	n.FitBundled()
}

// FitBundled gives the machine what a bundled runtime needs.
func (n *Node) FitBundled() {
	for name, text := range map[string]string{
		Libc: "\x00GNU C Library (Debian GLIBC 2.41-12) stable release version 2.41.\n", "/usr/lib/x86_64-linux-gnu/libseccomp.so.2": "",
		"/bin/sh": "", "/proc/self/status": "Name:\ttest\nSeccomp:\t0\n",
	} {
		n.Write(name, text)
	}
	for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		n.Write("/proc/self/ns/"+kind, "")
	}
	for _, program := range []string{"mount", "runc", "iptables-nft"} {
		n.Installed[program] = Prints("")
	}
}

// UnpackCarrying is Unpack for a release of this version that carries this version of containerd.
func (n *Node) UnpackCarrying(version, containerd string) *releaseinfo.Release {
	n.T.Helper()
	archive := n.runtimeArchive(containerd)
	release := treetest.Release(version)
	release.Platforms[0].Runtime = &releaseinfo.Runtime{
		Containerd: containerd, Runc: "1.1.15", Glibc: "2.38", Size: 100 << 20, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(archive))),
	}
	n.Unpack(release)
	n.Write("/"+installtree.DataDir+"/"+bundled.ArchiveName, archive)
	return release
}

// runtimeArchives holds each version's archive, since the compressor is slow to start.
var runtimeArchives sync.Map

func (n *Node) runtimeArchive(containerd string) string {
	if archive, made := runtimeArchives.Load(containerd); made {
		return archive.(string)
	}
	var entries []fstree.Entry
	for _, program := range []string{bundled.Containerd, bundled.Ctr, bundled.Shim, bundled.Runc} {
		entries = append(entries, fstree.File(bundled.BinDir+"/"+program, 0o755, fstree.Text(containerd)))
	}
	tree, err := fstree.New(entries...)
	n.must(err)
	var archive bytes.Buffer
	n.must(bundled.Write(&archive, tree))
	runtimeArchives.Store(containerd, archive.String())
	return archive.String()
}
