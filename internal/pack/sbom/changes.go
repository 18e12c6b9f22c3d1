package sbom

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// changeKind is in the ID of each element that says how the binary differs from upstream's.
const changeKind = "Change"

// change is something in hyperkube that its build info does not show.
type change struct {
	element
	// module is the path under which its licences are filed, if it has any.
	module string
	// patched holds the modules that a patch changes.
	patched []string
}

func changesOf(release *releaseinfo.Release) []change {
	var all []change
	for _, patch := range release.Patches {
		all = append(all, change{patched: patch.Modules, element: element{
			Name: patch.Name, Version: "sha256:" + patch.SHA256, Purpose: "SOURCE", Checksums: sha256Sum(patch.SHA256),
			Comment: "A patch to " + cmp.Or(strings.Join(patch.Files, ", "), "nothing that is linked"),
		}})
	}
	for _, moved := range release.Modules {
		if moved.To == "" {
			all = append(all, change{module: moved.Path, element: element{
				Name: moved.Path, Version: moved.Hash, Purpose: "LIBRARY", Comment: describeMove(moved),
			}})
		}
	}
	for _, program := range release.Programs {
		if !program.Separate {
			all = append(all, programChange(program))
		}
	}
	if release.FIPS != "" {
		all = append(all, change{module: "stdlib", element: element{
			Name: "Go Cryptographic Module", Version: release.FIPS, Purpose: "LIBRARY", Comment: "FIPS 140-3 mode is on by default.",
		}})
	}
	return all
}

func programChange(program releaseinfo.Program) change {
	return change{module: program.Module, element: element{
		Name: program.Name, Version: cmp.Or(program.Version, program.Hash), Purpose: "APPLICATION",
		Source: "the Go package " + program.Source(),
	}}
}

// changesIn returns what the spec put into one of the release's executables.
func changesIn(release *releaseinfo.Release, executable string) []change {
	if executable == releaseinfo.HyperkubeImage {
		return changesOf(release)
	}
	for _, program := range release.Programs {
		if program.Separate && program.Name == executable {
			return []change{programChange(program)}
		}
	}
	return nil
}

// Changes returns what Claims.Changes must hold for one executable.
func Changes(release *releaseinfo.Release, executable string) []string {
	var all []string
	for _, c := range changesIn(release, executable) {
		all = append(all, c.Name+" "+c.Version)
	}
	return all
}

func describeMove(moved releaseinfo.ModuleChange) string {
	return fmt.Sprintf("%s is taken from %s, where Kubernetes pins %s. Moved by: %s.",
		moved.Path, moved.Source(), cmp.Or(moved.From, "no version"), moved.By)
}

// addChanges lists a program's changes, once its modules are listed.
func (d *document) addChanges(programID string, program Program, on Platform) {
	// linked returns the ID of the element that stands for one of Kubernetes' modules.
	linked := func(path string) string {
		if at := slices.IndexFunc(on.Release.Modules, func(m releaseinfo.ModuleChange) bool { return m.Path == path }); at >= 0 {
			moved := on.Release.Modules[at]
			if path = cmp.Or(moved.Fork, path); moved.To == "" {
				return elementID(changeKind, path, moved.Hash)
			}
		}
		if at := slices.IndexFunc(program.Modules, func(m releaseinfo.Module) bool { return m.Path == path }); at >= 0 {
			return elementID("Go", path, program.Modules[at].Version)
		}
		return programID
	}
	for _, c := range changesIn(on.Release, program.Name) {
		c.License = d.declare(on.ModuleTerms[c.module])
		id := d.add(programID, "CONTAINS", changeKind, c.element)
		for _, module := range c.patched {
			d.Relationships = append(d.Relationships, relationship{id, "PATCH_APPLIED", linked(module)})
		}
	}
	if program.Name != releaseinfo.HyperkubeImage {
		return
	}
	for _, moved := range on.Release.Modules {
		id := linked(moved.Path)
		if at := slices.IndexFunc(d.Packages, func(e element) bool { return e.ID == id }); id != programID && at >= 0 {
			d.Packages[at].Comment = describeMove(moved)
		}
	}
}
