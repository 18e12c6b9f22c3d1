package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/modfile"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/patch"
)

func (s *Spec) readPatches(node *yaml.Node) error {
	var series patch.Series
	err := list(scalar(func(file string) error {
		if file == "" || strings.Contains(file, "://") {
			return fmt.Errorf("patches: %q is not a file or a folder; save the patch beside the spec", file)
		}
		return series.Add(s.Path(file))
	}))(node)
	s.Changes.Patches, s.Changes.Unlisted = series.Patches, series.Unlisted
	return err
}

var versionLike = regexp.MustCompile(`^[vV]?[0-9]+(\.[^/]*)?$|^latest$`)

func (s *Spec) moduleEntry(path string) (string, reader, error) {
	if err := compile.CheckModulePath(path); err != nil {
		return "", nil, fmt.Errorf("modules: %w", err)
	}
	return path, func(node *yaml.Node) error {
		// Skipped like other empty values, it would leave a module at the version that was to go.
		if node.ShortTag() == "!!null" {
			return at(node, fmt.Errorf("modules: %s needs a version, a fork as PATH@VERSION, or a folder", path))
		}
		return scalar(func(text string) error {
			override, err := s.parseOverride(path, text)
			if err != nil {
				return fmt.Errorf("modules: %s: %w", path, err)
			}
			if s.Changes.Modules == nil {
				s.Changes.Modules = map[string]compile.Override{}
			}
			s.Changes.Modules[path] = override
			return nil
		})(node)
	}, nil
}

func (s *Spec) parseOverride(path, text string) (compile.Override, error) {
	if versionLike.MatchString(text) {
		if text != "latest" {
			text = "v" + strings.TrimLeft(text, "vV")
		}
		return compile.NewOverride(path, "", text)
	} else if fork, version, ok := strings.Cut(text, "@"); ok && !modfile.IsDirectoryPath(text) {
		return compile.NewOverride(path, fork, version)
	}
	dir := s.Path(text)
	goMod, err := readFile(filepath.Join(dir, "go.mod"))
	if errors.Is(err, os.ErrNotExist) {
		return compile.Override{}, fmt.Errorf("%q is not a version such as v1.2.3, "+
			"a fork as PATH@VERSION, or a folder with a go.mod", text)
	} else if err != nil {
		return compile.Override{}, err
	}
	if declared := modfile.ModulePath(goMod); declared != path {
		return compile.Override{}, fmt.Errorf("the go.mod in %s is of the module %q; "+
			"name the right folder, or correct its module line", dir, declared)
	}
	if Holds(dir, s.Dir) {
		return compile.Override{}, fmt.Errorf("the folder %s holds the spec, so the lock would be part of what it pins; "+
			"move the spec out", dir)
	}
	hash, err := compile.HashFolder(dir)
	return compile.Override{Dir: dir, Hash: hash}, err
}

// Holds reports whether inner is the folder outer, or inside it.
func Holds(outer, inner string) bool {
	outer, err1 := filepath.Abs(outer)
	inner, err2 := filepath.Abs(inner)
	relative, err3 := filepath.Rel(outer, inner)
	return errors.Join(err1, err2, err3) == nil && filepath.IsLocal(relative)
}
