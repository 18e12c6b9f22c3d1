// Package ospackage writes a node's files in the forms that OS image tooling takes: an overlay, a
// system extension, packages, a Salt pillar and init scripts. The same input gives the same bytes.
package ospackage

import (
	"fmt"
	"io"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/releaseinfo"
)

// name is the name of the packages and of the extension.
const name = "hyperkube"

// Payload is one platform's installed files, ready to be written in any form.
type Payload struct {
	Release *releaseinfo.Release
	// Arch is Go's name for the architecture.
	Arch string
	// Tree is what installtree.Tree returns.
	Tree *fstree.Tree
	// Runtime is the one that Tree carries, if any.
	Runtime *releaseinfo.Runtime
	// Blocks, if set, spares compressing the binary again.
	Blocks gzsplice.Blocks
	// ScratchDir takes a nameless file about as large as the output.
	ScratchDir string
}

// WriteRootfs writes the overlay: a tarball to unpack over a root file system. All of it is under
// usr/, so it cannot replace the links of a merged /usr. Every folder has an entry, which makes tar
// replace a link in its place instead of following it.
func (p Payload) WriteRootfs(w io.Writer) error {
	return gzsplice.WriteTar(w, p.Tree.Entries(), p.Release.Created, p.Blocks)
}

// with returns the payload's entries and some more, sorted.
func (p Payload) with(more ...fstree.Entry) ([]fstree.Entry, error) {
	if !architecture.Known(p.Arch) {
		return nil, fmt.Errorf("the architecture %q has no OS packages", p.Arch)
	}
	tree, err := fstree.New(slices.Concat(p.Tree.Entries(), more)...)
	return tree.Entries(), err
}

// spool is for formats whose head describes their body. It has body write to a scratch file, and
// then writes what head makes of the body's size, and the body, to w.
func (p Payload) spool(w io.Writer, body func(io.WriteSeeker) error, head func(size int64) ([]byte, error)) (size int64, err error) {
	file, err := tempfile.File(p.ScratchDir)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := body(file); err != nil {
		return 0, err
	}
	if size, err = file.Seek(0, io.SeekEnd); err != nil {
		return 0, err
	}
	start, err := head(size)
	if err != nil {
		return 0, err
	}
	if _, err := w.Write(start); err != nil {
		return 0, err
	}
	return io.CopyBuffer(w, io.NewSectionReader(file, 0, size), make([]byte, 256<<10))
}
