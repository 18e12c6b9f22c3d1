// Package fstree is the sorted file tree from which every layer, tarball and package is written.
package fstree

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Kind is the type of an entry.
type Kind int

// The kinds of entry. Everything is owned by root, and there are no devices.
const (
	Regular Kind = iota
	Directory
	SymbolicLink
)

// Entry is one file, folder or link.
type Entry struct {
	// Path is relative to the root, clean and slash-separated: usr/bin/hyperkube.
	Path string
	Kind Kind
	// Mode is the Unix permission bits, with 0o1000 for sticky.
	Mode    int64
	Target  string
	Content Content
}

// File returns the entry for a regular file.
func File(path string, mode int64, content Content) Entry {
	return Entry{Path: path, Kind: Regular, Mode: mode, Content: content}
}

// Dir returns the entry for a folder.
func Dir(path string, mode int64) Entry {
	return Entry{Path: path, Kind: Directory, Mode: mode}
}

// Symlink returns the entry for a symbolic link.
func Symlink(path, target string) Entry {
	return Entry{Path: path, Kind: SymbolicLink, Mode: 0o777, Target: target}
}

// Tree is a set of entries in which every parent is a folder. The zero value is empty.
type Tree struct {
	entries map[string]Entry
}

// New returns a tree that holds the entries.
func New(entries ...Entry) (*Tree, error) {
	tree := &Tree{}
	return tree, tree.Add(entries...)
}

// Add puts entries in the tree and makes their missing parents. An entry replaces an earlier one of
// its path, except that a folder is never replaced by anything else.
func (t *Tree) Add(entries ...Entry) error {
	if t.entries == nil {
		t.entries = map[string]Entry{}
	}
	for _, entry := range entries {
		if !fs.ValidPath(entry.Path) || entry.Path == "." {
			return fmt.Errorf("%q is not a clean path inside the tree", entry.Path)
		}
		if old, ok := t.entries[entry.Path]; ok && old.Kind == Directory && entry.Kind != Directory {
			return fmt.Errorf("%s would replace a folder", entry.Path)
		}
		for parent := path.Dir(entry.Path); parent != "."; parent = path.Dir(parent) {
			if old, ok := t.entries[parent]; !ok {
				t.entries[parent] = Dir(parent, 0o755)
			} else if old.Kind != Directory {
				return fmt.Errorf("%s lies under %s, which is not a folder", entry.Path, parent)
			}
		}
		t.entries[entry.Path] = entry
	}
	return nil
}

// Lookup returns the entry at name, following no link.
func (t *Tree) Lookup(name string) (Entry, bool) {
	entry, ok := t.entries[name]
	return entry, ok
}

// Remove takes out name and everything below it.
func (t *Tree) Remove(name string) {
	maps.DeleteFunc(t.entries, func(other string, _ Entry) bool {
		return other == name || strings.HasPrefix(other, name+"/")
	})
}

// Entries returns every entry, sorted by path, so each folder comes before what it holds.
func (t *Tree) Entries() []Entry {
	return slices.SortedFunc(maps.Values(t.entries), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// maxLinks is Linux's limit on links followed in one lookup.
const maxLinks = 40

// Resolve follows the links in name as the kernel would with the tree as its root. The path that it
// returns need not exist.
func (t *Tree) Resolve(name string) (string, error) {
	resolved, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join("/", resolved, rest[0])[1:]
		rest = rest[1:]
		entry, ok := t.entries[next]
		if !ok || entry.Kind != SymbolicLink {
			resolved = path.Clean(next)
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s: too many levels of symbolic links", name)
		}
		if path.IsAbs(entry.Target) {
			resolved = "."
		}
		rest = append(strings.Split(entry.Target, "/"), rest...)
	}
	return resolved, nil
}
