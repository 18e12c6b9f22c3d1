package debian

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"

	"hyperpack/internal/lib/suggest"
)

// choice is a candidate with its relations parsed.
type choice struct {
	Package
	version   version.Version
	priority  int
	depends   []dependency.Relation
	provides  []dependency.Possibility
	conflicts []dependency.Possibility
}

func parseChoice(entry candidate, arch string) (*choice, error) {
	fields := entry.fields()
	parsed := &choice{
		Package:  entry.locked(),
		priority: slices.Index([]string{"standard", "important", "required"}, fields.get("Priority")),
	}
	var err error
	if parsed.version, err = version.Parse(parsed.Version); err != nil {
		return nil, fmt.Errorf("the index gives %s a bad version: %w", parsed.Name, err)
	}
	for _, name := range []string{"Pre-Depends", "Depends", "Provides", "Conflicts", "Breaks"} {
		list, err := parseRelations(fields.get(name), arch)
		if err != nil {
			return nil, fmt.Errorf("the index gives %s a bad %s: %w", parsed.Name, name, err)
		}
		switch name {
		case "Pre-Depends", "Depends":
			parsed.depends = append(parsed.depends, list.Relations...)
		case "Provides":
			parsed.provides = list.GetAllPossibilities()
		default:
			parsed.conflicts = append(parsed.conflicts, list.GetAllPossibilities()...)
		}
	}
	return parsed, nil
}

// parseRelations reads a field such as Depends for a system of one architecture. Another
// architecture's qualifier stays in the name, as in libc6:i386, so that no package matches it.
func parseRelations(text, arch string) (*dependency.Dependency, error) {
	list, err := dependency.Parse(text)
	if err != nil {
		return nil, err
	}
	for _, relation := range list.Relations {
		for i := range relation.Possibilities {
			if p := &relation.Possibilities[i]; p.Arch != nil && p.Arch.String() != "any" && p.Arch.String() != arch {
				p.Name, p.Arch = p.Name+":"+p.Arch.String(), nil
			}
		}
	}
	return list, nil
}

// satisfies follows Debian policy 7.5: a versioned relation is met only by a versioned Provides.
func (c *choice) satisfies(wanted dependency.Possibility) bool {
	if c.Name == wanted.Name && (wanted.Version == nil || wanted.Version.SatisfiedBy(c.version)) {
		return true
	}
	return slices.ContainsFunc(c.provides, func(provided dependency.Possibility) bool {
		if provided.Name != wanted.Name || wanted.Version == nil || provided.Version == nil {
			return provided.Name == wanted.Name && wanted.Version == nil
		}
		number, err := version.Parse(provided.Version.Number)
		return err == nil && wanted.Version.SatisfiedBy(number)
	})
}

// need is a relation still to be met. by is empty for a requested package.
type need struct {
	by       string
	relation dependency.Relation
}

// resolve returns the closure of the names, sorted. It never backtracks, which a stable suite does
// not call for: the newest versions in it can be installed together.
func (c *catalogue) resolve(names []string, ignore map[string][]string) ([]Package, error) {
	chosen := map[string]*choice{}
	var pending []need
	for _, name := range names {
		pending = append(pending, need{relation: dependency.Relation{Possibilities: []dependency.Possibility{{Name: name}}}})
	}
	for len(pending) > 0 {
		// Needs that leave no choice go first, since they may satisfy the others.
		i := max(0, slices.IndexFunc(pending, c.leavesNoChoice))
		next := pending[i]
		pending = slices.Delete(pending, i, i+1)
		if c.isMet(next, chosen) {
			continue
		}
		picked, err := c.pick(next, chosen)
		if err != nil {
			return nil, err
		}
		chosen[picked.Name] = picked
		for _, relation := range picked.depends {
			ignored := slices.ContainsFunc(relation.Possibilities, func(p dependency.Possibility) bool {
				return slices.Contains(ignore[picked.Name], p.Name) || slices.Contains(ignore[AnyPackage], p.Name)
			})
			if !ignored && len(relation.Possibilities) > 0 {
				pending = append(pending, need{by: picked.Name, relation: relation})
			}
		}
	}
	sorted := slices.SortedFunc(maps.Values(chosen), func(a, b *choice) int { return strings.Compare(a.Name, b.Name) })
	var packages []Package
	for _, one := range sorted {
		for _, other := range sorted {
			if one != other && slices.ContainsFunc(one.conflicts, other.satisfies) {
				return nil, fmt.Errorf("%s %s conflicts with %s %s; take what brings one of them in out of base.packages",
					one.Name, one.Version, other.Name, other.Version)
			}
		}
		packages = append(packages, one.Package)
	}
	return packages, nil
}

func (c *catalogue) leavesNoChoice(n need) bool {
	return len(n.relation.Possibilities) == 1 && len(c.byName[n.relation.Possibilities[0].Name]) > 0
}

func (c *catalogue) isMet(n need, chosen map[string]*choice) bool {
	// Who asks for a real package gets it, even if another provides its name.
	if n.by == "" && c.leavesNoChoice(n) {
		return chosen[n.relation.Possibilities[0].Name] != nil
	}
	for _, have := range chosen {
		if slices.ContainsFunc(n.relation.Possibilities, have.satisfies) {
			return true
		}
	}
	return false
}

// pick returns the best package for the first alternative that has one: a real package before a
// provider, then by priority, name and newest version.
func (c *catalogue) pick(n need, chosen map[string]*choice) (*choice, error) {
	for _, wanted := range n.relation.Possibilities {
		for _, entries := range [][]candidate{c.byName[wanted.Name], c.providers[wanted.Name]} {
			var fitting []*choice
			for _, entry := range entries {
				option, err := parseChoice(entry, c.arch)
				if err != nil {
					return nil, err
				}
				if chosen[option.Name] == nil && option.satisfies(wanted) {
					fitting = append(fitting, option)
				}
			}
			if len(fitting) > 0 {
				return slices.MinFunc(fitting, better), nil
			}
		}
	}
	if n.by == "" {
		name := n.relation.Possibilities[0].Name
		return nil, fmt.Errorf("the main component has no package %q; %s", name, c.hint(name))
	}
	return nil, fmt.Errorf("%s depends on %s, which no package on the mirror fulfils beside those already chosen; try again later, or %s",
		n.by, n.relation, mirrorHint)
}

func better(a, b *choice) int {
	if a.Name == b.Name {
		return version.Compare(b.version, a.version)
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), strings.Compare(a.Name, b.Name))
}

func (c *catalogue) hint(name string) string {
	if near := suggest.Nearest(name, slices.Sorted(maps.Keys(c.byName))); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "check base.packages"
}
