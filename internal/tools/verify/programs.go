package verify

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
)

// program is what a Go program says of itself.
type program struct {
	machine elf.Machine
	modules []releaseinfo.Module
	err     error
}

func (v *verifier) inspect(content fstree.Content) program {
	return once(&v.programs, content.SHA256, func() (found program) {
		found.err = randomAccess(content, func(r *io.SectionReader) error {
			file, err := elf.NewFile(r)
			if err == nil {
				found.machine = file.Machine
				found.modules, err = sbom.ReadModules(r)
			}
			return err
		})
		return found
	})
}

func (found program) check(on platform) error {
	if found.err != nil {
		return fmt.Errorf("it is not a whole Go program for Linux: %w", found.err)
	} else if found.machine != architecture.Of(on.Arch).Machine {
		return fmt.Errorf("it is built for %s, not for %s", architecture.NameOf(found.machine), on.Arch)
	}
	return nil
}

// checkExecutable checks a Go program that must be here, and returns the modules that it links.
func (p place) checkExecutable(name string, on platform) (_ []releaseinfo.Module, sound bool) {
	entry, ok := p.file(name)
	if !ok {
		return nil, false
	}
	if entry.Mode&0o111 != 0o111 {
		p.fail(name, "it is not executable")
	}
	found := p.inspect(entry.Content)
	err := found.check(on)
	if err != nil {
		p.fail(name, "%v", err)
	}
	return found.modules, err == nil
}

// checkProgram checks a copy of the program that bin/ has as original.
func (p place) checkProgram(name string, on platform, original string) {
	entry, ok := p.file(name)
	if !ok {
		return
	}
	isBinary := original == compile.Hyperkube
	if !isBinary {
		p.sameAs(name, on.inBin(original))
	} else if entry.Content.SHA256 != on.BinarySHA256 {
		p.fail(name, "it is not the release's one hyperkube binary for linux/%s", on.Arch)
	}
	modules, sound := p.checkExecutable(name, on)
	if sound && isBinary && entry.Content.SHA256 == on.BinarySHA256 && !slices.Equal(modules, on.Modules) {
		p.folder.fail(releaseinfo.FileName, "its Go modules for linux/%s are not the ones that the binary links", on.Arch)
	}
}

// checkBin checks a platform's folder of programs.
func (p place) checkBin(on platform) {
	executables := slices.Concat(compile.Executables, p.release.Separate())
	// The first releases have no stub.
	if _, ok := p.lookup(compile.InstallerStub + compile.SumSuffix); ok {
		executables = append(executables, compile.InstallerStub)
	}
	for _, name := range executables {
		p.checkProgram(name, on, name)
	}
	summed := append([]string{compile.InfoFile, compile.LicensesFile}, executables...)
	// A cross-built platform has no record of flags, and the first releases none of imports.
	for _, name := range []string{compile.FlagsFile, compile.ImportsFile} {
		if _, ok := p.lookup(name + compile.SumSuffix); ok {
			summed = append(summed, name)
		}
	}
	for _, name := range summed {
		if entry, ok := p.file(name); ok {
			p.says(name+compile.SumSuffix, p.describedSum(on.inBin(name), entry.Content.SHA256))
		}
	}
	for _, c := range p.release.Rows() {
		if c.Separate {
			p.link(installtree.ProgramLink(c.Name), c.Name)
			continue
		}
		p.link(c.Name, compile.Hyperkube)
		p.says(c.Name+compile.SumSuffix, on.BinarySHA256)
	}
	if _, ok := p.file(compile.Hyperkube); ok {
		if stamp, err := compile.Inspect(filepath.Join(p.Dir, on.inBin(compile.Hyperkube)), on.Arch); err != nil {
			p.fail(compile.Hyperkube, "%v", err)
		} else if stamp != p.release.Version {
			p.fail(compile.Hyperkube, "it is stamped %q, and the release is %s", stamp, p.release.Version)
		}
	}
	if data, ok := p.read(compile.InfoFile); ok {
		var info compile.Info
		if err := json.Unmarshal(data, &info); err != nil {
			p.fail(compile.InfoFile, "%v", err)
		} else if have, want := fmt.Sprint(info.Version, " ", info.Components, info.Kubeadm),
			fmt.Sprint(p.release.Version, " ", p.release.Components, p.release.Kubeadm); have != want {
			p.fail(compile.InfoFile, "it describes %s, and the release is %s", have, want)
		}
	}
}

// checkImports checks the list of imports, which a platform lacks if its programs were prebuilt by one of the first releases.
func (p place) checkImports(on platform) {
	name := artefact.Imports(on.Arch)
	if _, ok := p.lookup(name); !ok {
		return
	}
	if data, ok := p.read(name); ok {
		if imports, err := compile.ReadImports(bytes.NewReader(data)); err != nil {
			p.fail(name, "%v", err)
		} else if imports.BinarySHA256 != on.BinarySHA256 {
			p.fail(name, "it describes another hyperkube than the release's")
		}
	}
}

// describedSum returns the index's sum of a file. Its real one would blame others for its damage.
func (v *verifier) describedSum(name, otherwise string) string {
	if at := slices.IndexFunc(v.release.Files, func(file releaseinfo.File) bool { return file.Path == name }); at >= 0 {
		return v.release.Files[at].SHA256
	}
	return otherwise
}
