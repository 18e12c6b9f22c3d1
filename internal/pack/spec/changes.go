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
	err := list(func(node *yaml.Node) error { return at(node, s.readPatch(node, &series)) })(node)
	s.Changes.Patches, s.Changes.Unlisted = series.Patches, series.Unlisted
	return err
}

func (s *Spec) readPatch(node *yaml.Node, series *patch.Series) error {
	var file string
	var fixes []string
	read := text(&file)
	if node.Kind == yaml.MappingNode {
		read = fields(map[string]reader{"file": read, "fixes": list(scalar(func(text string) error {
			id, err := ParseAdvisoryID(text)
			fixes = append(fixes, id)
			return err
		}))})
	}
	switch err := read(node); {
	case err != nil || node.ShortTag() == "!!null":
		return err
	case file == "" || strings.Contains(file, "://"):
		return fmt.Errorf("patches: %q is not a file or a folder; save the patch beside the spec", file)
	case len(fixes) > 0:
		return series.AddFix(s.Path(file), fixes)
	}
	return series.Add(s.Path(file))
}

var advisoryPattern = regexp.MustCompile(`^((CVE|GO)-[0-9]{4}-[0-9]{4,12}|GHSA(-[0-9A-Z]{4}){3})$`)

// ParseAdvisoryID returns the ID of an advisory as its database spells it.
func ParseAdvisoryID(text string) (string, error) {
	id := strings.ToUpper(strings.TrimSpace(text))
	if !advisoryPattern.MatchString(id) {
		return "", fmt.Errorf("%q is not an advisory's ID, such as CVE-2026-12345, GO-2026-1234 or GHSA-xxxx-xxxx-xxxx", text)
	} else if rest, ok := strings.CutPrefix(id, "GHSA"); ok {
		return "GHSA" + strings.ToLower(rest), nil
	}
	return id, nil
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
