package baseimage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/pack/debian"
)

// maxUnpackers bounds memory: each holds an xz dictionary, of 8 MiB in Debian's packages.
const maxUnpackers = 3

// mergedFolders are the top-level names that are links into /usr.
var mergedFolders = []string{"bin", "sbin", "lib", "lib32", "lib64", "libx32"}

// Assemble unpacks one architecture's packages, does what their install scripts would, and checks
// the libraries. The tree lacks only the program at WrapperPath. Its contents stay readable, from a
// nameless file in scratchDir, until the closer is closed.
func Assemble(ctx context.Context, debs []debian.Deb, scratchDir string) (*fstree.Tree, io.Closer, error) {
	file, err := tempfile.File(scratchDir)
	if err != nil {
		return nil, nil, err
	}
	tree, err := assemble(ctx, debs, &spool{file: file})
	if err != nil {
		file.Close()
		return nil, nil, fmt.Errorf("assembling the Debian base: %w", err)
	}
	return tree, file, nil
}

// unpackAll returns the packages sorted by name.
func unpackAll(ctx context.Context, debs []debian.Deb, contents *spool) ([]*unpacked, error) {
	packages := make([]*unpacked, len(debs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxUnpackers))
	// The largest go first, so that no core is left with one of them at the end.
	for i, deb := range slices.SortedFunc(slices.Values(debs), func(a, b debian.Deb) int { return cmp.Compare(b.Size, a.Size) }) {
		group.Go(func() (err error) {
			if packages[i], err = contents.unpack(ctx, deb); err != nil {
				return fmt.Errorf("package %s %s: %w", deb.Name, deb.Version, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(packages, func(a, b *unpacked) int { return strings.Compare(a.Name, b.Name) })
	return packages, nil
}

func assemble(ctx context.Context, debs []debian.Deb, contents *spool) (*fstree.Tree, error) {
	packages, err := unpackAll(ctx, debs, contents)
	if err != nil {
		return nil, err
	}
	tree, _, err := merge(packages)
	if err != nil {
		return nil, err
	}
	if err := configure(tree, packages); err != nil {
		return nil, err
	}
	return tree, CheckLibraries(tree)
}

// merge lays the packages over one another by dpkg's rules: a link to a folder is followed and a
// folder is never replaced. Of two files at one path the later stays, unless the earlier's package
// declares that it Replaces the other. It also returns the package of each path.
func merge(packages []*unpacked) (*fstree.Tree, map[string]*unpacked, error) {
	fixed := []fstree.Entry{fstree.Symlink("var/run", "/run"), fstree.Symlink("var/lock", "/run/lock")}
	for _, name := range mergedFolders {
		fixed = append(fixed, fstree.Symlink(name, "usr/"+name))
	}
	tree, err := fstree.New(fixed...)
	if err != nil {
		return nil, nil, err
	}
	owners := map[string]*unpacked{}
	for _, p := range packages {
		for _, entry := range p.entries {
			if entry.Path, err = place(tree, entry); err != nil {
				return nil, nil, fmt.Errorf("package %s: %w", p.Name, err)
			}
			old, exists := tree.Lookup(entry.Path)
			owner := owners[entry.Path]
			keepOld := entry.Path == "." || exists && (old.Kind == fstree.Directory && entry.Kind != fstree.Regular ||
				old.Kind == fstree.SymbolicLink && owner == nil ||
				owner != nil && owner.control.Replaces(p.Package))
			if keepOld {
				continue
			}
			if err := tree.Add(entry); err != nil {
				return nil, nil, fmt.Errorf("package %s: %w", p.Name, err)
			}
			owners[entry.Path] = p
		}
	}
	for _, name := range mergedFolders {
		if _, used := tree.Lookup("usr/" + name); !used {
			tree.Remove(name)
		}
	}
	return tree, owners, nil
}

// place returns where an entry lands once the links among its folders are followed.
func place(tree *fstree.Tree, entry fstree.Entry) (string, error) {
	if entry.Kind == fstree.Directory {
		return tree.Resolve(entry.Path)
	}
	folder, err := tree.Resolve(path.Dir(entry.Path))
	return path.Join(folder, path.Base(entry.Path)), err
}
