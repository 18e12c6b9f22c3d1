package patch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxPatches and maxBytes limit a series. A vendor's has tens of patches, and a few MiB with vendor/.
	maxPatches = 1000
	maxBytes   = 64 << 20
)

// Series is patches in the order in which they apply.
type Series struct {
	Patches []*Patch
	// Unlisted holds the patch files that their folder's series leaves out.
	Unlisted []string
	size     int64
}

// Add appends a file, or a folder's patches: those that its quilt series lists, or else its *.patch files
// in the order of their names.
func (s *Series) Add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return s.addFile(path)
	}
	before, add := len(s.Patches), s.addByName
	if _, err := os.Lstat(filepath.Join(path, seriesName)); err == nil {
		add = s.addBySeries
	}
	err = add(path)
	for _, p := range s.Patches[before:] {
		p.InFolder = true
	}
	return err
}

// AddFix is Add for patches that fix advisories. One that an earlier folder has brought keeps its place.
func (s *Series) AddFix(path string, fixes []string) error {
	fixing := slices.DeleteFunc(slices.Clone(s.Patches), func(p *Patch) bool { return !p.InFolder || p.file != filepath.Clean(path) })
	if before := len(s.Patches); len(fixing) == 0 {
		if err := s.Add(path); err != nil {
			return err
		}
		fixing = s.Patches[before:]
	}
	for _, p := range fixing {
		p.Fixes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Fixes, fixes))))
	}
	return nil
}

func (s *Series) addByName(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	before := len(s.Patches)
	for _, entry := range entries {
		name, file := strings.ToLower(entry.Name()), filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(name, "."), strings.HasSuffix(name, "0000-cover-letter.patch"):
		case name == seriesName, name == seriesName+".txt":
			return fmt.Errorf("%s looks like quilt's list of patches; rename it to %s, or move it out", file, seriesName)
		case strings.HasSuffix(name, ".patch"):
			if err := s.addFile(file); err != nil {
				return err
			}
		case strings.HasSuffix(name, ".diff"), strings.HasSuffix(name, ".patch.txt"):
			// Leaving a fix out would go unnoticed.
			return fmt.Errorf("%s looks like a patch, but only *.patch is taken from a folder; rename it, or move it out", file)
		}
	}
	if len(s.Patches) == before {
		return fmt.Errorf("the folder %s has no *.patch file; add one, or take the folder out of patches", path)
	}
	return nil
}

func (s *Series) addFile(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	name := filepath.Base(path)
	switch s.size += info.Size(); {
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file", path)
	case s.size > maxBytes || len(s.Patches) == maxPatches:
		return fmt.Errorf("with %s the patches pass the limit of %d files or %d MiB in all", path, maxPatches, maxBytes>>20)
	case strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }):
		return fmt.Errorf("the name of %q is not printable UTF-8; rename it", path)
	case slices.ContainsFunc(s.Patches, func(p *Patch) bool { return p.Name == name }):
		return errors.New("two patches are named " + name + ", and a release lists them by name; name it once, or rename one")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	p, err := Parse(name, data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	s.Patches, p.file = append(s.Patches, p), filepath.Clean(path)
	return nil
}
