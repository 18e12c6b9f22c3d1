package audit

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/tools/audit/gobinary"
	"hyperpack/internal/tools/audit/vulndb"
)

// unit is one way to run one file: a program, or one of hyperkube's commands.
type unit struct {
	// name is the command's, or else the file's.
	name, file, arch string
	modules          []module
	// code is nil if the functions are not known.
	code *gobinary.Code
	// imported holds a command's packages, and linked those of all commands. Both are nil for any other program.
	imported, linked map[string]bool
	// patched says that the spec's patches applied to its compile.
	patched bool
}

func (u *unit) precision() Precision {
	switch {
	case u.code != nil:
		return ByFunction
	case u.imported != nil:
		return ByPackage
	}
	return ByModule
}

func (a *auditor) judgeUnit(u *unit) []Finding {
	findings := []Finding{}
	for _, m := range u.modules {
		for _, entry := range a.DB.Entries(m.filedAs) {
			f, concerns := u.judge(m, entry)
			if !concerns {
				continue
			}
			if patches := a.patchesFor(entry.Names(), u, m.importedAs); f.Status == Affected && patches != "" {
				f.Status, f.Reason = Fixed, patches
			}
			a.entries[entry.ID], findings = entry, append(findings, f)
		}
	}
	return findings
}

// patchesFor says which patches fix an advisory in a unit, if any do. Beside hyperkube, a patch reaches only a program
// that links a module which it edits.
func (a *auditor) patchesFor(names []string, u *unit, module string) string {
	var patches []string
	for _, p := range a.release.Patches {
		if u.patched && fixes(p, names) && (u.file == compile.Hyperkube || slices.Contains(p.Modules, module)) {
			patches = append(patches, p.Name)
		}
	}
	if len(patches) == 0 {
		return ""
	}
	return "Fixed by the patch " + strings.Join(patches, " and ") + "."
}

// fixes is false for a patch that was passed over.
func fixes(p releaseinfo.Patch, names []string) bool {
	return len(p.Files) > 0 && slices.ContainsFunc(p.Fixes, func(id string) bool { return slices.Contains(names, id) })
}

// judge reports whether an advisory names this version of a module, and what that means.
func (u *unit) judge(m module, entry *vulndb.Entry) (worst Finding, concerns bool) {
	var all vulndb.Ranges
	for _, in := range entry.In(m.filedAs) {
		ranges := in.Ranges
		if m.filedAs == etcdRoot && m.path != etcdRoot && len(in.Go.CustomRanges) > 0 {
			// These are etcd's own numbers, which its server's module has too.
			ranges = in.Go.CustomRanges
		}
		if len(ranges) == 0 {
			ranges = vulndb.Ranges{{}}
		}
		if all = append(all, ranges...); !ranges.Contain(m.version) {
			continue
		}
		imports := in.Go.Imports
		if len(imports) == 0 {
			imports = []vulndb.Import{{}}
		}
		for _, pkg := range imports {
			if f := u.judgePackage(m, pkg); !concerns || f.Worse(worst) {
				worst, concerns = f, true
			}
		}
	}
	if worst.ID, worst.Module, worst.Version = entry.ID, m.path, m.version; m.version != "" {
		worst.FixedIn = all.FixAfter(m.version)
	}
	return worst, concerns
}

// judgePackage judges one of an advisory's packages, or the whole module if it has no path.
func (u *unit) judgePackage(m module, pkg vulndb.Import) Finding {
	verdict := func(status Status, justification, format string, args ...any) Finding {
		return Finding{Status: status, Justification: justification, Reason: fmt.Sprintf(format, args...)}
	}
	allows := func(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }
	path, what := m.localPath(pkg.Path), "the affected packages"
	in := func(packages map[string]bool) bool { return packages[path] }
	if pkg.Path == "" {
		what, in = "any package of the module", m.anyOf
	}
	linked := u.linked
	if linked == nil && u.code != nil {
		linked = u.code.Packages
	}
	switch {
	case !allows(pkg.GOOS, "linux") || !allows(pkg.GOARCH, u.arch):
		return verdict(NotAffected, notPresent, "The affected code is for other systems or architectures.")
	case linked == nil:
		return verdict(Affected, "", "%s links the module, and which of its packages is not known.", u.name)
	case !in(linked):
		return verdict(NotAffected, notPresent, "The program does not link %s.", what)
	case u.code != nil && len(pkg.Symbols) > 0 && pkg.Path != "" &&
		!slices.ContainsFunc(pkg.Symbols, func(symbol string) bool { return u.code.Has(path, symbol) }):
		return verdict(NotAffected, notPresent, "The linker kept none of the affected functions.")
	case u.imported != nil && !in(u.imported):
		return verdict(NotAffected, notInExecutePath, "Only other commands of hyperkube import %s.", what)
	case pkg.Path == "":
		return verdict(Affected, "", "%s imports the module, and the advisory names no package.", u.name)
	}
	return verdict(Affected, "", "%s imports %s.", u.name, path)
}

// localPath returns the path under which a program imports a package that the database names.
func (m module) localPath(path string) string {
	if rest, ok := strings.CutPrefix(path, KubernetesModule+"/staging/src/"); ok {
		return rest
	} else if within(path, m.filedAs) {
		return m.importedAs + path[len(m.filedAs):]
	}
	return path
}

// anyOf counts a module that is nested in this one too, since advisories are often filed under a repository's root.
func (m module) anyOf(packages map[string]bool) bool {
	for path := range packages {
		if m.path == vulndb.Stdlib || within(path, m.importedAs) {
			return true
		}
	}
	return false
}

func within(path, parent string) bool {
	return strings.HasPrefix(path, parent) && (len(path) == len(parent) || path[len(parent)] == '/')
}
