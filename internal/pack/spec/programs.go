package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/model/component"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
)

// reservedNames are hyperkube's own subcommands, and the other names of files and images in a release.
var reservedNames = append([]string{
	"node", "help", "version", "completion", "kube-log-runner", sbom.Programs, compile.InstallerStub,
}, compile.Executables...)

// programsFirst reads the key programs before the others, which may name a program.
func programsFirst(read reader) reader {
	return func(node *yaml.Node) error {
		ordered := *node
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if node.Content[i].Value == "programs" {
				ordered.Content = slices.Concat(node.Content[i:i+2], node.Content[:i], node.Content[i+2:])
				break
			}
		}
		return read(&ordered)
	}
}

func (s *Spec) readProgram(node *yaml.Node) error {
	var (
		p     compile.Program
		dir   string
		image bool
	)
	err := fields(map[string]reader{
		"name": text(&p.Name), "package": text(&p.Package), "version": text(&p.Version), "dir": text(&dir),
		"image": boolean(&image), "separate": boolean(&p.Separate),
		"set": keyed(func(variable string) (string, reader, error) {
			return variable, scalar(func(value string) error {
				if p.Set == nil {
					p.Set = map[string]string{}
				}
				p.Set[variable] = value
				return compile.CheckSetting(variable, value)
			}), nil
		}),
	})(node)
	if err != nil {
		return err
	} else if p.Name == "" {
		return at(node, errors.New("programs: a program needs a name, as in {name: hello, dir: hello}"))
	}
	row, err := s.programRow(p, image)
	if err == nil {
		err = s.locate(&p, dir)
	}
	if err != nil {
		return at(node, fmt.Errorf("programs: %s: %w", p.Name, err))
	}
	s.Changes.Programs = append(s.Changes.Programs, p)
	slices.SortFunc(s.Changes.Programs, func(a, b compile.Program) int { return strings.Compare(a.Name, b.Name) })
	if i := slices.Index(s.ComponentNames(), p.Name); i >= 0 {
		s.Components[i] = row
		return nil
	}
	row.Summary = "Runs " + p.Package
	s.Components = append(s.Components, row)
	slices.SortFunc(s.Components[len(component.All()):], func(a, b component.Component) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

// programRow returns a new row for a program, or that of the built-in component which it replaces.
func (s *Spec) programRow(p compile.Program, image bool) (component.Component, error) {
	row, notBuiltIn := component.Find(p.Name)
	switch {
	case slices.ContainsFunc(s.Changes.Programs, func(other compile.Program) bool { return other.Name == p.Name }):
		return row, errors.New("another program has that name; rename one")
	case slices.Contains(reservedNames, p.Name) || strings.HasPrefix(p.Name, compile.Hyperkube+"-"):
		return row, errors.New("hyperkube itself uses that name; choose another")
	case notBuiltIn != nil || p.Name == component.Helm:
		row = component.Component{Name: p.Name, Tarballs: []string{"server"}}
	case row.Name != p.Name:
		return row, fmt.Errorf("that is a name of %s; write %[1]s to replace it, or choose another name", row.Name)
	case p.Separate && !row.IsStaticPod() && (row.IsCore() || row.CNIPlugin):
		return row, errors.New("tarballs and installers take this component from the one binary, " +
			"so it cannot be separate; give the program another name")
	}
	row.Program, row.Separate, row.HasImage = true, p.Separate, row.HasImage || image
	return row, row.Validate()
}

// locate checks where a program comes from, and reads its folder.
func (s *Spec) locate(p *compile.Program, dir string) error {
	switch {
	case (dir == "") == (p.Package == ""):
		return errors.New("give either package, with its version, or dir")
	case dir != "" && p.Version != "":
		return errors.New("a folder has no version; take it out, and use set to stamp one")
	case dir != "":
		return p.ReadFolder(s.Path(dir))
	case strings.Contains(p.Package, "@"):
		return errors.New("write the version under its own key, version")
	case gomodule.CheckImportPath(p.Package) != nil || !strings.Contains(strings.Split(p.Package, "/")[0], ".") || p.Package[0] == '.':
		return fmt.Errorf("%q is not an import path such as example.com/app/cmd/app; a folder goes under dir", p.Package)
	case p.Version == "" && p.Separate:
		return errors.New("a separate program needs a version")
	case p.Version == "":
		return nil
	}
	version := "v" + strings.TrimLeft(p.Version, "vV")
	if gomodule.CanonicalVersion(version) != version {
		return fmt.Errorf("%q is not a full version such as v1.2.3; `go list -m MODULE@%[1]s` gives that of a branch or commit", p.Version)
	}
	p.Version = version
	return nil
}

// Row returns the row of one of the spec's components, or an empty one.
func (s *Spec) Row(name string) component.Component {
	if i := slices.Index(s.ComponentNames(), name); i >= 0 {
		return s.Components[i]
	}
	return component.Component{}
}

// find returns the row of a program or a built-in component, by any spelling of its name.
func (s *Spec) find(name string) (component.Component, error) {
	if row := s.Row(strings.ToLower(name)); row.Program {
		return row, nil
	}
	return component.Find(name)
}

// KnownComponents returns the built-in rows, with the spec's programs in their places or after them.
func (s *Spec) KnownComponents() []component.Component {
	rows := component.Known()
	for _, row := range s.Components {
		if i := slices.IndexFunc(rows, func(c component.Component) bool { return c.Name == row.Name }); i >= 0 {
			rows[i] = row
		} else {
			rows = append(rows, row)
		}
	}
	return rows
}

// noteBundled names the bundled components that no program replaces, and takes out of the default
// ones any that this Kubernetes cannot have.
func (s *Spec) noteBundled() error {
	s.Changes.Bundled = nil
	for _, c := range slices.Clone(s.Components) {
		switch {
		case !c.Bundled || c.Program:
		case compile.CanBundle(c.Name, s.Kubernetes):
			s.Changes.Bundled = append(s.Changes.Bundled, c.Name)
		case s.ListsComponents:
			return fmt.Errorf("components: no version of %s is known to compile with Kubernetes %s; take it out, "+
				"or name a version under programs", c.Name, s.Kubernetes)
		default:
			s.Components = slices.DeleteFunc(s.Components, func(other component.Component) bool { return other.Name == c.Name })
		}
	}
	return nil
}

// Adopt narrows a spec that lists no components to those of programs that were compiled earlier.
func (s *Spec) Adopt(components []string) error {
	if len(s.Charts) > 0 && !slices.Contains(components, component.Helm) {
		return errors.New("the spec has charts, and the prebuilt programs have no Helm; build once without --prebuilt")
	}
	if !s.ListsComponents {
		s.Components = slices.DeleteFunc(s.KnownComponents(), func(c component.Component) bool {
			return !c.Program && !slices.Contains(components, c.Name)
		})
	}
	return cmp.Or(s.noteBundled(), s.check())
}
