package compile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
)

// vendor copies the packages into the scratch module's vendor folder, and has s.gocmd build from
// there. Every package in Go's build cache stays valid, and an edit under vendor/ recompiles only
// what depends on it. s.packages still names the folders that they came from.
func (s *scratch) vendor(ctx context.Context) error {
	if s.vendored {
		return nil
	}
	// It looks for the imports of every system and build tag. With -e it passes over a module that
	// has no sum, so it takes just those that are linked, whatever else is on this machine.
	if err := s.keepLinkedSums(); err != nil {
		return err
	}
	if _, err := s.gocmd.with("GOPROXY=off").run(ctx, nil, "mod", "vendor", "-e"); err != nil {
		return err
	}
	s.vendored, s.gocmd = true, s.gocmd.with("GOFLAGS=-mod=vendor")
	return s.restoreVersions()
}

// keepLinkedSums takes the files of every module that is not linked out of go.sum.
func (s *scratch) keepLinkedSums() error {
	sums, err := os.ReadFile(filepath.Join(s.gocmd.dir, "go.sum"))
	if err != nil {
		return err
	}
	linked := map[string]bool{}
	for _, l := range s.packages.modules() {
		linked[cmp.Or(l.Replace, &l).Path] = true
	}
	kept := slices.DeleteFunc(strings.SplitAfter(string(sums), "\n"), func(line string) bool {
		path, _, _ := strings.Cut(line, " ")
		return !linked[path] && !strings.Contains(line, "/go.mod ")
	})
	return writeFiles(s.gocmd.dir, map[string][]byte{"go.sum": []byte(strings.Join(kept, ""))})
}

// restoreVersions names each patched module by what it is a copy of, now that vendor/ holds its files.
// Replaced by a folder, it would have no version in the binary's build info, where scanners look.
func (s *scratch) restoreVersions() error {
	goModText, err := os.ReadFile(filepath.Join(s.gocmd.dir, "go.mod"))
	if err != nil {
		return err
	}
	goMod, err := modfile.Parse("go.mod", goModText, nil)
	if err != nil {
		return err
	}
	listText, err := os.ReadFile(filepath.Join(s.gocmd.dir, modulesTxt))
	if err != nil {
		return err
	}
	lines, required := strings.SplitAfter(string(listText), "\n"), requirements(goMod)
	for path, origin := range s.mod.patched {
		fromCopy, fromOrigin := " => "+localDir(patchedDir, path)+"\n", " => "+spelled(origin)+"\n"
		if origin == (gomodule.Version{Path: path, Version: required[path]}) {
			lines = slices.DeleteFunc(lines, func(line string) bool { return line == "# "+path+fromCopy })
			fromOrigin, err = "\n", goMod.DropReplace(path, "")
		} else {
			err = goMod.AddReplace(path, "", origin.Path, origin.Version)
		}
		if err != nil {
			return err
		}
		for i, line := range lines {
			lines[i] = strings.Replace(line, fromCopy, fromOrigin, 1)
		}
	}
	goMod.Cleanup()
	return writeFiles(s.gocmd.dir, map[string][]byte{
		"go.mod": modfile.Format(goMod.Syntax), modulesTxt: []byte(strings.Join(lines, "")),
	})
}
