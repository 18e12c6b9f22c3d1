package baseimage

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/pack/debian"
)

// Root is packages laid over one another, to take files from. Its contents stay readable until it is closed.
type Root struct {
	*fstree.Tree
	io.Closer
	owners map[string]*unpacked
}

// Unpack is Assemble without what makes the packages a system.
func Unpack(ctx context.Context, debs []debian.Deb, scratchDir string) (*Root, error) {
	file, err := tempfile.File(scratchDir)
	if err != nil {
		return nil, err
	}
	root := &Root{Closer: file}
	packages, err := unpackAll(ctx, debs, &spool{file: file})
	if err == nil {
		root.Tree, root.owners, err = merge(packages)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return root, nil
}

// File returns the regular file that a path leads to, and the name of its package.
func (r *Root) File(name string) (entry fstree.Entry, owner string, found bool) {
	if !isFile(r.Tree, name) {
		return entry, "", false
	}
	resolved, _ := r.Resolve(name)
	entry, _ = r.Lookup(resolved)
	return entry, r.owners[resolved].Name, true
}

// Needs returns where the loader would find each library that a file names, and the versions of
// symbols that it asks of them.
func (r *Root) Needs(entry fstree.Entry) (libraries, versions []string, err error) {
	links, err := readLinkage(entry)
	for _, library := range links.needed {
		at := slices.IndexFunc(links.searchPath, func(folder string) bool { return isFile(r.Tree, path.Join(folder, library)) })
		if at < 0 {
			return nil, nil, fmt.Errorf("it needs %s, which no package provides", library)
		}
		libraries = append(libraries, path.Join(links.searchPath[at], library))
	}
	return libraries, links.versions, err
}
