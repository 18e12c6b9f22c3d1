package delta

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/selfinstall"
)

// payload is the regular files that a node has of a release, each in a file with no name.
type payload struct {
	*installtree.Description
	contents, release []byte
	scratchDir        string
	files             map[string]*os.File
	sums              map[string][sha256.Size]byte
	size              int64
}

func newPayload(scratchDir string) *payload {
	return &payload{scratchDir: scratchDir, files: map[string]*os.File{}, sums: map[string][sha256.Size]byte{}}
}

func (p *payload) close() {
	for _, file := range p.files {
		file.Close()
	}
}

// maxFiles is the most entries that a node takes in a bundle.
const maxFiles = 4096

func (p *payload) add(path string, size int64, write func(io.Writer) error) error {
	if p.size += size; p.size > delta.MaxSize || len(p.files) == maxFiles || p.files[path] != nil {
		return fmt.Errorf("it has %.300q twice, or is past the limit of %d files and %d GiB", path, maxFiles, delta.MaxSize>>30)
	}
	file, err := tempfile.File(p.scratchDir)
	if err != nil {
		return err
	}
	p.files[path] = file
	hash := sha256.New()
	err = write(io.MultiWriter(file, hash))
	p.sums[path] = [sha256.Size]byte(hash.Sum(nil))
	return err
}

func (p *payload) readTree(tree *fstree.Tree) error {
	for _, entry := range tree.Entries() {
		if entry.Kind == fstree.Regular {
			if err := p.add(entry.Path, entry.Content.Size, entry.Content.CopyTo); err != nil {
				return err
			}
		}
	}
	return p.describe()
}

// readBundle reads a bundle or a self-installing file.
func (p *payload) readBundle(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	bundle, err := selfinstall.Bundle(file)
	if err != nil {
		return err
	}
	plain, err := zstd.NewReader(interruptible{ctx, bundle}, zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer plain.Close()
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return p.describe()
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = p.add(strings.TrimPrefix(header.Name, "./"), header.Size, func(w io.Writer) error {
				_, err := io.Copy(w, entries)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
}

func (p *payload) describe() (err error) {
	for path, document := range map[string]*[]byte{delta.ContentsPath: &p.contents, delta.ReleasePath: &p.release} {
		if p.files[path] == nil {
			return errors.New("it is not a bundle")
		}
		if *document, err = io.ReadAll(io.NewSectionReader(p.files[path], 0, 16<<20)); err != nil {
			return err
		}
	}
	if p.Description, err = installtree.Describe(p.contents, p.release); err != nil {
		return err
	}
	for _, file := range p.Files {
		if file.Link == "" && fmt.Sprintf("%x", p.sums[file.Path]) != file.SHA256 {
			return fmt.Errorf("%s is missing, or differs from %s", file.Path, installtree.ContentsName)
		}
	}
	return nil
}

// installed returns the payload as a node has it.
func (p *payload) installed() delta.Installed {
	return delta.Installed{Description: p.Description, Open: func(path string) (*os.File, error) { return duplicate(p.files[path]) }}
}

// has reports whether a file holds these bytes.
func (p *payload) has(path string, wanted []byte) (bool, error) {
	buffer := make([]byte, 1<<20)
	for offset := int64(0); p.files[path] != nil; offset += int64(len(buffer) - len(wanted)) {
		n, err := p.files[path].ReadAt(buffer, offset)
		if found := bytes.Contains(buffer[:n], wanted); found || errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}

// interruptible stops reading when its context ends.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := context.Cause(i.ctx); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}

// duplicate opens a file again, although it has no name.
func duplicate(file *os.File) (*os.File, error) {
	fd, err := syscall.Dup(int(file.Fd()))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}
