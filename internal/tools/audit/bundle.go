package audit

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/pack/compile"
)

// readBundle takes from the bundle, or from the self-installing file, what the other targets lack.
func (f *folder) readBundle() error {
	installer := artefact.Installer(f.on.Arch)
	name := artefact.Bundle(f.on.Arch)
	if f.has(installer) && (f.programs[compile.InstallerStub] == nil || !f.has(name)) {
		name = installer
	}
	// Only a release's bin has the stub, and it has every other program too.
	if !f.has(name) || f.programs[compile.InstallerStub] != nil && !f.lacksImages() {
		return nil
	}
	file, err := os.Open(f.path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := f.readPayload(file, name == installer); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

func (f *folder) readPayload(file *os.File, hasStub bool) (err error) {
	if hasStub && f.programs[compile.InstallerStub] == nil {
		// A scanner sees the whole file as that program.
		if f.programs[compile.InstallerStub], err = f.readExecutable(file); err != nil {
			return err
		}
	}
	programs := map[string]string{path.Base(installtree.Binary): compile.Hyperkube}
	for _, name := range f.release.Separate() {
		programs[installtree.ProgramName(name)] = name
	}
	if err := f.unpack(file); err != nil {
		return err
	}
	for stored, name := range programs {
		if f.programs[name], err = f.readFile(f.unpacked(stored)); err != nil {
			return fmt.Errorf("%s: %w", stored, err)
		}
	}
	if f.on.Runtime != nil && len(f.runtime) < len(compile.RuntimeExecutables) {
		if err := f.readRuntime(); err != nil {
			return err
		}
	}
	if !f.lacksImages() {
		return nil
	}
	archive, err := f.joinImages()
	archives := []string{archive}
	// An archive may lack the layers that an earlier one holds, which are known by then.
	for i := range f.on.ExtraImages {
		archives = append(archives, f.unpacked(installtree.ExtraImageName(i)))
	}
	for _, archive := range archives {
		if err == nil {
			err = f.readArchive(archive)
		}
	}
	return err
}

func (f *folder) unpacked(name string) string { return filepath.Join(f.scratch, name) }

// unpack writes the binary and the files of the data folder into the scratch folder.
func (f *folder) unpack(file *os.File) error {
	bundle, err := selfinstall.Bundle(file)
	if err != nil {
		return err
	}
	plain, err := decompress(bundle)
	if err != nil {
		return err
	}
	defer plain.Close()
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			_, err := io.Copy(io.Discard, plain)
			return err
		} else if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if header.Typeflag == tar.TypeReg && (name == installtree.Binary || path.Dir(name) == installtree.DataDir) {
			if _, err := f.spool(path.Base(name), files); err != nil {
				return err
			}
		}
	}
}

// joinImages puts the archive of the release's own images together.
func (f *folder) joinImages() (string, error) {
	var parts []io.Reader
	for _, name := range []string{installtree.ImagesHeadName, path.Base(installtree.Binary), installtree.ImagesTailName} {
		part, err := os.Open(f.unpacked(name))
		if err != nil {
			return "", err
		}
		defer part.Close()
		parts = append(parts, part)
	}
	return f.spool("images.tar", io.MultiReader(parts...))
}

func (f *folder) readRuntime() error {
	archive, err := os.Open(f.unpacked(bundled.ArchiveName))
	if err != nil {
		return err
	}
	defer archive.Close()
	return bundled.Walk(f.ctx, archive, f.on.Runtime, func(header *tar.Header, content io.Reader) (err error) {
		if dir, name := path.Split(header.Name); dir == bundled.BinDir+"/" && slices.Contains(compile.RuntimeExecutables, name) {
			f.runtime[name], err = f.readStream(content)
		}
		return err
	})
}
