package compile

import (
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
	// It looks for the imports of every system. Those of Linux were all found when the packages were
	// listed, and with -e the others need be neither pinned nor downloaded.
	if _, err := s.gocmd.with("GOPROXY=off").run(ctx, nil, "mod", "vendor", "-e"); err != nil {
		return err
	}
	s.vendored, s.gocmd = true, s.gocmd.with("GOFLAGS=-mod=vendor")
	return s.restoreVersions()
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
	return writeFiles(s.gocmd.dir, map[string][]byte{"go.mod": modfile.Format(goMod.Syntax), modulesTxt: []byte(strings.Join(lines, ""))})
}
