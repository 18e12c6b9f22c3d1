package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/token"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/model/releaseinfo"
)

// Program is a Go main package that a spec adds.
type Program struct {
	Name string
	// Package is its import path. It comes from Folder, or else from a module at Version, which is
	// empty for one that Kubernetes pins.
	Package, Version string
	Folder           *Folder
	Separate         bool
	// Set holds the string variables for the linker to set, by PACKAGE.NAME or main.NAME.
	Set map[string]string
}

// CheckSetting refuses what the linker could not be told.
func CheckSetting(variable, value string) error {
	pkg, name := splitVariable(variable)
	if gomodule.CheckImportPath(pkg) != nil || !token.IsIdentifier(name) {
		return fmt.Errorf("%q is not a variable such as main.version or example.com/app/info.Commit", variable)
	}
	if strings.Contains(value, "\x00") || (strings.Contains(value, `"`) && strings.Contains(value, "'")) {
		return fmt.Errorf("the value of %s has both kinds of quote, or a NUL, which the go command cannot pass on", variable)
	}
	return nil
}

func splitVariable(variable string) (pkg, name string) {
	dot := strings.LastIndexByte(variable, '.')
	return variable[:max(dot, 0)], variable[dot+1:]
}

// ldflags returns the linker's flags for Set, where package main has this import path.
func (p Program) ldflags(mainPath string) (flags string) {
	for _, variable := range slices.Sorted(maps.Keys(p.Set)) {
		pkg, name := splitVariable(variable)
		if pkg == "main" || pkg == p.Package {
			pkg = mainPath
		}
		quote := "'"
		if strings.Contains(p.Set[variable], quote) {
			quote = `"`
		}
		flags += " -X " + quote + pkg + "." + name + "=" + p.Set[variable] + quote
	}
	return flags
}

// isRecordedAs reports whether a record is of this program, whatever its folder holds.
func (p Program) isRecordedAs(had releaseinfo.Program) bool {
	return had.Name == p.Name && had.Package == p.Package && had.Separate == p.Separate && maps.Equal(had.Set, p.Set) &&
		(had.Version == "") == (p.Folder != nil) && (p.Version == "" || p.Version == had.Version)
}

// programsDiffer is the part of Differs that is about programs.
func (c Changes) programsDiffer(record []releaseinfo.Program) string {
	if slices.EqualFunc(c.Programs, record, Program.isRecordedAs) {
		return ""
	}
	var have, want []string
	for _, had := range record {
		have = append(have, had.Name)
	}
	for _, p := range c.Programs {
		if want = append(want, p.Name); slices.Contains(have, p.Name) && !slices.ContainsFunc(record, p.isRecordedAs) {
			return "it has the program " + p.Name + " with another package, version, separate or set than the spec"
		}
	}
	return fmt.Sprintf("it has the programs [%s], and the spec [%s]", strings.Join(have, ", "), strings.Join(want, ", "))
}

// editedProgram is the part of EditedSince that is about programs.
func (c Changes) editedProgram(record []releaseinfo.Program) string {
	for _, p := range c.Programs {
		if p.Folder != nil && slices.ContainsFunc(record, func(had releaseinfo.Program) bool {
			return p.isRecordedAs(had) && had.Hash != p.Folder.Hash
		}) {
			return "the folder of the program " + p.Name
		}
	}
	return ""
}

// placed is a program in the module that compiles it.
type placed struct {
	Program
	// module is the path of its own module, and goMod that module's file, if it was read.
	module string
	goMod  *modfile.File
	// bundled marks a row of the component table, which is not among the spec's programs.
	bundled bool
	// gocmd and packages are the scratch module's, unless the program is separate.
	gocmd    goCommand
	packages graph
}

// findModule learns which module has a program's package at its version. The lock knows, or else the
// parents of the import path are tried from the longest, as `go get` does.
func (s *scratch) findModule(ctx context.Context, p *placed) error {
	var candidates []string
	for parent := p.Package; strings.Contains(parent, "."); parent = path.Dir(parent) {
		if gomodule.Check(parent, p.Version) == nil {
			candidates = append(candidates, parent)
		}
		if parent == "." {
			break
		}
	}
	if at := slices.IndexFunc(s.mod.lock.Programs, p.isRecordedAs); at >= 0 && slices.Contains(candidates, s.mod.lock.Programs[at].Module) {
		candidates = []string{s.mod.lock.Programs[at].Module}
	}
	outside := s.gocmd
	outside.dir = s.compiler.Cache.Scratch()
	var cause error
	for _, candidate := range candidates {
		var found module
		out, err := s.compiler.download(ctx, outside, "mod", "download", "-json", candidate+"@"+p.Version)
		if err := decodeModule(out, err, &found); err != nil {
			cause = cmp.Or(cause, err)
			continue
		}
		if _, err := os.Stat(found.Dir + strings.TrimPrefix(p.Package, candidate)); err != nil {
			cause = fmt.Errorf("the module %s has no such folder", candidate)
			continue
		}
		p.module = candidate
		p.goMod, err = found.readGoMod()
		return err
	}
	cause = cmp.Or(cause, errors.New("a version from v2 up needs a path with /v2 or the like in it"))
	return fmt.Errorf("cannot get %s at %s; check both, and that GOPROXY can be reached:\n%s", p.Package, p.Version, gist(cause))
}

// gist returns the first few lines of the go command's complaint, indented.
func gist(err error) string {
	const maxLines, maxWidth = 4, 240
	var lines []string
	for line := range strings.Lines(err.Error()) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "# ") && !strings.Contains(line, ": exit status ") && len(lines) < maxLines {
			lines = append(lines, fmt.Sprintf("  %.*s", maxWidth, line))
		}
	}
	if strings.Contains(err.Error(), "--offline") && !strings.Contains(strings.Join(lines, ""), "--offline") {
		lines = append(lines, "  Build once without --offline.")
	}
	return strings.Join(lines, "\n")
}

// record returns what is known of the program once its packages are listed.
func (p *placed) record(origin gomodule.Version) (releaseinfo.Program, error) {
	record := releaseinfo.Program{Name: p.Name, Package: p.Package, Module: p.module, Separate: p.Separate, Set: p.Set}
	if p.Folder != nil {
		record.Hash = p.Folder.Hash
		return record, nil
	} else if origin.Version == "" {
		return record, fmt.Errorf("modules takes %s from a folder; name the package's folder with dir", p.module)
	} else if p.Version != "" && p.Version != origin.Version {
		return record, fmt.Errorf("the binary links %s at %s, not %s; "+
			"leave version out, move that module under modules, or set separate: true",
			p.module, origin.Version, p.Version)
	}
	sums, err := readSums(p.gocmd.dir)
	for _, line := range sums {
		if hash, ok := strings.CutPrefix(line, spelled(origin)+" "); ok {
			record.Version, record.Hash = origin.Version, hash
		}
	}
	return record, err
}
