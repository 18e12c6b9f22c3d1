package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/audit/gobinary"
)

// executable is a Go program's file.
type executable struct {
	*gobinary.Program
	sha256 string
}

// folder reads one platform's programs and images, from whichever targets a release folder has.
type folder struct {
	ctx          context.Context
	dir, scratch string
	release      *releaseinfo.Release
	on           *releaseinfo.Platform

	// imports is nil for the first releases.
	imports *compile.Imports
	// programs and runtime are by name, images by ID, layers by digest, and bySum has each executable once.
	programs, runtime, bySum map[string]*executable
	images                   map[string]*imageContents
	layers                   map[string][]imageProgram
}

// programNames returns the files that a compile gives, with hyperkube first.
func programNames(release *releaseinfo.Release) []string {
	return slices.Concat(compile.Executables, []string{compile.InstallerStub}, release.Separate())
}

func (f *folder) read() error {
	f.programs, f.runtime, f.bySum = map[string]*executable{}, map[string]*executable{}, map[string]*executable{}
	f.images, f.layers = map[string]*imageContents{}, map[string][]imageProgram{}
	for _, step := range []func() error{f.readImports, f.readBin, f.readImages, f.readBundle} {
		if err := step(); err != nil {
			return err
		}
	}
	if file := f.programs[compile.Hyperkube]; file != nil && file.sha256 != f.on.BinarySHA256 {
		return fmt.Errorf("the hyperkube for linux/%s is not the one that %s describes", f.on.Arch, releaseinfo.FileName)
	}
	return nil
}

// sumOf returns the SHA-256 that the index has for a file, or nothing if the release has no such file.
func (f *folder) sumOf(name string) string {
	if at := slices.IndexFunc(f.release.Files, func(file releaseinfo.File) bool { return file.Path == name }); at >= 0 {
		return f.release.Files[at].SHA256
	}
	return ""
}

// has is false too for a file that was not copied along, so that the same thing is looked for in another.
func (f *folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return f.sumOf(name) != "" && !errors.Is(err, os.ErrNotExist)
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) changed(name string) error {
	return fmt.Errorf("%s is not the file that %s describes", f.path(name), releaseinfo.FileName)
}

func (f *folder) readImports() error {
	name := artefact.Imports(f.on.Arch)
	if !f.has(name) {
		return nil
	}
	data, err := spec.ReadUpTo(f.path(name), compile.MaxImportsSize)
	if err != nil {
		return err
	}
	if f.imports, err = compile.ReadImports(bytes.NewReader(data)); err != nil {
		return fmt.Errorf("%s: %w", f.path(name), err)
	} else if fmt.Sprintf("%x", sha256.Sum256(data)) != f.sumOf(name) || f.imports.BinarySHA256 != f.on.BinarySHA256 {
		return f.changed(name)
	}
	return nil
}

func (f *folder) readBin() error {
	read := func(into map[string]*executable, dir string, names []string) (err error) {
		for _, name := range names {
			listed := path.Join(dir, name)
			if !f.has(listed) {
				continue
			}
			if into[name], err = f.readFile(f.path(listed)); err != nil {
				return fmt.Errorf("%s: %w", f.path(listed), err)
			} else if into[name].sha256 != f.sumOf(listed) {
				return f.changed(listed)
			}
		}
		return nil
	}
	return errors.Join(read(f.programs, releaseinfo.BinDir(f.on.Arch), programNames(f.release)),
		read(f.runtime, artefact.RuntimeDir(f.on.Arch), compile.RuntimeExecutables))
}

// readExecutable returns gobinary.ErrNotGo for any other file.
func (f *folder) readExecutable(file io.ReaderAt) (*executable, error) {
	program, err := gobinary.Read(file)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, f.interruptible(io.NewSectionReader(file, 0, 1<<62)), make([]byte, 256<<10)); err != nil {
		return nil, err
	}
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	if f.bySum[sum] == nil {
		f.bySum[sum] = &executable{program, sum}
	}
	return f.bySum[sum], nil
}

// spool writes a stream into the scratch folder, in place of any file of that name.
func (f *folder) spool(name string, r io.Reader) (string, error) {
	file, err := os.Create(filepath.Join(f.scratch, name))
	if err != nil {
		return "", err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, f.interruptible(r), make([]byte, 256<<10))
	return file.Name(), errors.Join(err, file.Close())
}

// readStream is readExecutable for a file within an archive.
func (f *folder) readStream(r io.Reader) (*executable, error) {
	name, err := f.spool("program", r)
	if err != nil {
		return nil, err
	}
	return f.readFile(name)
}

func (f *folder) readFile(name string) (*executable, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return f.readExecutable(file)
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

func (f *folder) interruptible(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := f.ctx.Err(); err != nil {
			return 0, err
		}
		return r.Read(p)
	})
}
