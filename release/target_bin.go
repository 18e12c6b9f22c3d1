package release

import (
	"path"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

// writeBin writes all that a later build's --prebuilt needs, and a link for each component.
func (p *platform) writeBin(out sink) error {
	dir := releaseinfo.BinDir(p.arch)
	entries := p.runtimeBin()
	for name, content := range p.programs.Files {
		mode := int64(0o644)
		if slices.Contains(p.executables(), name) {
			mode = 0o755
		}
		entries = append(entries, fstree.File(path.Join(dir, name), mode, content), sumFile(path.Join(dir, name), content))
	}
	for _, c := range p.spec.Components {
		if c.Separate {
			entries = append(entries, programLink(dir, c.Name))
		} else {
			entries = append(entries, fstree.Symlink(path.Join(dir, c.Name), compile.Hyperkube),
				sumFile(path.Join(dir, c.Name), p.binary()))
		}
	}
	return out.add(entries...)
}

func sumFile(file string, content fstree.Content) fstree.Entry {
	return fstree.File(file+compile.SumSuffix, 0o644, fstree.Text(content.SHA256+"\n"))
}

// executables returns the names of the compiled files that are programs.
func (p *platform) executables() []string {
	names := slices.Concat(compile.Executables, p.programs.Separate())
	if _, compiled := p.programs.Files[compile.InstallerStub]; compiled {
		names = append(names, compile.InstallerStub)
	}
	return names
}

// programLink lets hyperkube find a separate program in its own folder.
func programLink(dir, name string) fstree.Entry {
	return fstree.Symlink(path.Join(dir, installtree.ProgramLink(name)), name)
}
