package release

import (
	"fmt"
	"io"
	"io/fs"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/releaseinfo"
)

// sink takes one target's files.
type sink struct {
	build  *build
	target string
}

func (b *build) sink(t target) sink { return sink{b, t.name} }

// add writes entries into the release folder as they are.
func (s sink) add(entries ...fstree.Entry) error {
	for _, entry := range entries {
		var err error
		switch file := (releaseinfo.File{Path: entry.Path, Link: entry.Target, Target: s.target}); entry.Kind {
		case fstree.Regular:
			err = s.build.out.Copy(file, fs.FileMode(entry.Mode), entry.Content)
		case fstree.SymbolicLink:
			err = s.build.out.Link(file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// generate writes a file unless the folder has it already. recipe stands for all that write depends on.
func (s sink) generate(path, recipe string, write func(io.Writer) error) error {
	return s.build.out.Generate(releaseinfo.File{Path: path, Target: s.target}, 0o644, []string{s.build.toolID, path, recipe}, write)
}

// pack is generate for a file that depends only on a tree, its own path and the release's time.
func (s sink) pack(path string, tree *fstree.Tree, write func(io.Writer) error) error {
	recipe, err := fstree.Fingerprint(tree.Entries(), s.build.header.Created)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return s.generate(path, recipe, write)
}

// tarball writes entries as a .tar.gz.
func (s sink) tarball(path string, entries ...fstree.Entry) error {
	tree, err := fstree.New(entries...)
	if err != nil {
		return err
	}
	return s.pack(path, tree, func(w io.Writer) error {
		return gzsplice.WriteTar(w, tree.Entries(), s.build.header.Created, s.build.deflated)
	})
}
