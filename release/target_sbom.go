package release

import (
	"cmp"
	"fmt"
	"io"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
)

func sbomTargets() []target {
	return []target{{name: "sbom", images: allImages, perPlatform: (*platform).writeSBOMs}}
}

func (p *platform) writeSBOMs(out sink) error {
	programs := map[string]sbom.Program{}
	var all []sbom.Program
	for _, name := range p.executables() {
		program, err := p.describeProgram(name)
		if err != nil {
			return fmt.Errorf("cannot list the Go modules of %s: %w", name, err)
		}
		programs[name], all = program, append(all, program)
	}
	on, err := p.classifyLicenses(all)
	if err != nil {
		return err
	}
	document, err := on.ForPrograms(all)
	if err != nil {
		return err
	}
	entries := []fstree.Entry{fstree.File(sbom.Path(sbom.Programs, p.arch), 0o644, fstree.Bytes(document))}
	for _, name := range p.spec.Images() {
		described, err := p.imageContents(name, programs)
		if err != nil {
			return err
		}
		if document, err = on.ForImage(described); err != nil {
			return err
		}
		entries = append(entries, fstree.File(sbom.Path(name, p.arch), 0o644, fstree.Bytes(document)))
	}
	if err := out.add(entries...); err != nil {
		return err
	}
	return cmp.Or(p.writeRuntimeSBOM(out), p.writeChartSBOMs(out))
}

func (p *platform) describeProgram(name string) (sbom.Program, error) {
	content := p.programs.Files[name]
	program := sbom.Program{Name: name, SHA256: content.SHA256, Modules: p.programs.Modules}
	if name == compile.Hyperkube {
		return program, nil
	}
	file, err := content.Open()
	if err != nil {
		return program, err
	}
	defer file.Close()
	// A separate program may be large, so only its headers are read.
	program.Modules, err = sbom.ReadModules(file.(interruptibleReader).ReadCloser.(io.ReaderAt))
	return program, err
}

func (p *platform) imageContents(name string, programs map[string]sbom.Program) (sbom.Image, error) {
	// The layout's form is the one that is pushed, and so the one that an SBOM gets attached to.
	form := inArchives
	if p.spec.Zstd {
		form = allZstd
	}
	img, err := p.image(name, form)
	if err != nil {
		return sbom.Image{}, err
	}
	described := sbom.Image{
		Image:    describeImage(name, img),
		Programs: []sbom.Program{programs[compile.Hyperkube], programs[compile.GoRunner]},
	}
	if name == releaseinfo.PauseImage {
		described.Programs = []sbom.Program{programs[compile.Pause]}
	} else if p.spec.Row(name).Separate {
		described.Programs[0] = programs[name]
	}
	if p.spec.OnDebian(name) {
		described.Programs = append(described.Programs, programs[compile.IptablesWrapper])
		described.Debian = p.lock.Debian.Packages[p.arch]
	} else if pin, pinned := p.lock.Image(p.spec.Bases[name], p.arch); pinned {
		// A path on the builder's machine says nothing to a reader, and would differ between builds.
		described.Base = &releaseinfo.Image{Name: "base", Digest: pin.Digest.String()}
		if pin.Name != "" {
			described.Base.Name = pin.Name
		}
	}
	return described, nil
}
