package compile

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/pack/patch"
)

// patchGoMod applies the patches to Kubernetes' go.mod, whose changed lines become moves.
func (s *scratch) patchGoMod(upstream []byte) error {
	tree := patch.Tree{Base: func(string) ([]byte, error) { return upstream, nil }}
	for _, p := range s.patches {
		for _, edit := range p.Edits {
			if !slices.Contains(edit.Paths(), "go.mod") {
				continue
			}
			if err := tree.Apply(edit); err != nil {
				return s.failure(p, err)
			}
			if err := s.takeGoMod(p, tree.Changed["go.mod"]); err != nil {
				return fmt.Errorf("patch %s: %w", p.Name, err)
			}
		}
	}
	return nil
}

func (s *scratch) takeGoMod(p *appliedPatch, text []byte) error {
	before := s.mod.upstream
	after, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		return err
	} else if after.Go == nil {
		return errors.New("it leaves go.mod without a go line")
	}
	s.mod.upstream = after
	p.setsGodebug = p.setsGodebug || !slices.EqualFunc(before.Godebug, after.Godebug, func(a, b *modfile.Godebug) bool {
		return a.Key == b.Key && a.Value == b.Value
	})
	oldPins, oldReplaces, newReplaces := requirements(before), replacesOf(before), replacesOf(after)
	for _, require := range after.Require {
		path := require.Mod.Path
		if oldPins[path] == require.Mod.Version && oldReplaces[path] == newReplaces[path] {
			continue
		}
		source, replaced := newReplaces[path]
		if !replaced {
			source = require.Mod
		} else if source.Version == "" && source == oldReplaces[path] {
			// `go mod tidy` gives a staging module a version, and the folder still wins.
			require.Mod.Version = oldPins[path]
			continue
		} else if source.Version == "" {
			return fmt.Errorf("go.mod: it takes %s from the folder %s; keep that beside the spec, and name it under modules",
				path, source.Path)
		}
		override, err := NewOverride(path, source.Path, source.Version)
		if err := errors.Join(CheckModulePath(path), err); err != nil {
			return fmt.Errorf("go.mod: %w", err)
		}
		s.mod.moves[path], p.moves[path] = move{Override: override, by: p.Name, exact: replaced}, source
	}
	return nil
}

// replacesOf returns the replacements that take effect.
func replacesOf(file *modfile.File) map[string]gomodule.Version {
	replaces, pins := map[string]gomodule.Version{}, requirements(file)
	for _, replace := range file.Replace {
		if replace.Old.Version == "" || replace.Old.Version == pins[replace.Old.Path] {
			replaces[replace.Old.Path] = replace.New
		}
	}
	return replaces
}
