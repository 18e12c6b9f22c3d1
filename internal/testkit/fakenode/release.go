package fakenode

import (
	"os"
	"path"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/treetest"
)

// Unpack puts a release's files on the machine, as an overlay or a package does.
func (n *Node) Unpack(release *releaseinfo.Release) {
	n.T.Helper()
	for _, entry := range treetest.Tree(n.T, release).Entries() {
		name := n.Path(entry.Path)
		n.must(os.MkdirAll(path.Dir(name), 0o755))
		switch entry.Kind {
		case fstree.SymbolicLink:
			n.Delete(entry.Path)
			n.must(os.Symlink(entry.Target, name))
		case fstree.Regular:
			data, err := entry.Content.ReadAll()
			n.must(err)
			n.Write(entry.Path, string(data))
		}
	}
	n.KubeletVersion, n.Cluster.Version = release.Version, release.Version
}
