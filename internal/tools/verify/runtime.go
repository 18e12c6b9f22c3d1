package verify

import (
	"archive/tar"
	"io"
	"path"
	"slices"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
)

// checkRuntime checks a payload's archive of the bundled runtime.
func (p place) checkRuntime(on platform) {
	if on.Runtime == nil {
		return
	}
	entry, ok := p.file(bundled.ArchiveName)
	if !ok {
		return
	} else if entry.Content.SHA256 != on.Runtime.SHA256 {
		p.fail(bundled.ArchiveName, "it is not the runtime that %s describes", releaseinfo.FileName)
		return
	}
	// Every form has the same archive, so one of them takes the blame for what is inside.
	once(&p.runtimes, on.Arch, func() bool {
		p.open(bundled.ArchiveName, func(u *unpacker, r *io.SectionReader) error {
			return bundled.Walk(p.ctx, r, on.Runtime, func(header *tar.Header, content io.Reader) error {
				return u.add(header.Name, header.FileInfo().Mode(), "", header.Size, content)
			})
		}, func(inside place) { inside.checkRuntimeFiles(on) })
		return true
	})
}

func (p place) checkRuntimeFiles(on platform) {
	p.in(bundled.BinDir).checkContainerd(on)
	p.checkExecutable(path.Join(bundled.BinDir, bundled.Runc), on)
	if on.Runtime.Glibc == "" {
		p.file(bundled.Loader)
	}
	for _, name := range bundled.Tools() {
		p.in(bundled.ToolsDir).file(name)
	}
	texts := p.in(bundled.LicensesDir)
	texts.sameAs(compile.LicensesFile, on.inRuntimeBin(compile.LicensesFile))
	for _, deb := range on.Runtime.Packages {
		texts.file(path.Join("debian", deb.Name, "copyright"))
	}
}

// checkContainerd checks a folder's copies of the runtime's compiled programs.
func (p place) checkContainerd(on platform) {
	var linked []releaseinfo.Module
	for _, name := range compile.RuntimeExecutables {
		modules, ok := p.checkExecutable(name, on)
		if !ok {
			return
		}
		p.sameAs(name, on.inRuntimeBin(name))
		linked = append(linked, modules...)
	}
	p.sameSet(bundled.Containerd, "the module", distinctModules(linked), describeModules(on.Runtime.Modules))
	if !slices.Contains(linked, releaseinfo.Module{Path: compile.ContainerdModule, Version: on.Runtime.Containerd}) {
		p.fail(bundled.Containerd, "it is not version %s, as %s says", on.Runtime.Containerd, releaseinfo.FileName)
	}
}

func distinctModules(modules []releaseinfo.Module) []string {
	return slices.Compact(slices.Sorted(slices.Values(describeModules(modules))))
}

func (on platform) inRuntimeBin(name string) string {
	return path.Join(artefact.RuntimeDir(on.Arch), name)
}

func (v *verifier) checkRuntimeBin(on platform) {
	if on.Runtime == nil {
		return
	}
	p := v.folder.in(artefact.RuntimeDir(on.Arch))
	p.checkContainerd(on)
	for _, name := range append([]string{compile.LicensesFile}, compile.RuntimeExecutables...) {
		if entry, ok := p.file(name); ok {
			p.says(name+compile.SumSuffix, p.describedSum(on.inRuntimeBin(name), entry.Content.SHA256))
		}
	}
}

func (p place) checkRuntimeSBOM(on platform) {
	if on.Runtime == nil {
		return
	}
	name := sbom.Path(sbom.Runtime, on.Arch)
	claims, ok := p.readSBOM(name)
	if !ok {
		return
	}
	if claims.RuntimeSHA256 != on.Runtime.SHA256 {
		p.fail(name, "it describes another runtime than the release's")
	}
	var programs, have, want []string
	var linked []releaseinfo.Module
	for _, program := range claims.Programs {
		if programs = append(programs, program.Name); program.Name != bundled.Runc {
			linked = append(linked, program.Modules...)
		}
		if program.SHA256 != p.describedSum(on.inRuntimeBin(program.Name), program.SHA256) {
			p.fail(name, "its %s is not the release's", program.Name)
		}
	}
	for deb, version := range claims.Debian {
		have = append(have, deb+" "+version)
	}
	for _, deb := range on.Runtime.Packages {
		want = append(want, deb.Name+" "+deb.Version)
	}
	p.sameSet(name, "the program", programs, append([]string{bundled.Runc}, compile.RuntimeExecutables...))
	p.sameSet(name, "the module", distinctModules(linked), describeModules(on.Runtime.Modules))
	p.sameSet(name, "the package", have, want)
}
