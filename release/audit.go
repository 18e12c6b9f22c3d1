package release

import (
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

// writeImports writes what an audit needs of the compile, whichever targets were chosen.
func (b *build) writeImports() error {
	var entries []fstree.Entry
	for _, p := range b.platforms {
		if imports, compiled := p.programs.Files[compile.ImportsFile]; compiled {
			entries = append(entries, fstree.File(artefact.Imports(p.arch), 0o644, imports))
		}
	}
	return b.sink(target{name: "audit"}).add(entries...)
}

// withFixes adds to the record of a compile the advisories that the spec says each patch fixes.
func (b *build) withFixes(record releaseinfo.Changes) releaseinfo.Changes {
	record.Patches = slices.Clone(record.Patches)
	for i := range record.Patches {
		record.Patches[i].Fixes = b.spec.Changes.Patches[i].Fixes
	}
	return record
}
