// Package selfinstall is the format of the self-installing file: a small static program, zeros up to
// a multiple of 4096 bytes, a header, and then the bundle to the file's end.
package selfinstall

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	// Format is the format number that this program writes, and the newest that it reads.
	Format = 1
	block  = 4096
	// maxStub is several times the program's size.
	maxStub  = 16 << 20
	elfMagic = "\x7fELF"
	magic    = "hyperkube bundle"
)

// header is stored big-endian.
type header struct {
	Magic [len(magic)]byte
	// Offset is the header's own, which tells it from the same words within the program.
	Offset       uint64
	Format       uint32
	BinarySHA256 [sha256.Size]byte
}

// WriteHead writes all that comes before the bundle.
func WriteHead(w io.Writer, stub []byte, binarySHA256 [sha256.Size]byte) error {
	padding := make([]byte, -len(stub)&(block-1))
	h := header{
		Magic: [len(magic)]byte([]byte(magic)), Offset: uint64(len(stub) + len(padding)),
		Format: Format, BinarySHA256: binarySHA256,
	}
	if h.Offset >= maxStub {
		return fmt.Errorf("the installer's stub has %d bytes, and the limit is %d MiB", len(stub), maxStub>>20)
	}
	if _, err := io.Copy(w, io.MultiReader(bytes.NewReader(stub), bytes.NewReader(padding))); err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, h)
}

// File is a self-installing file.
type File struct {
	// Stub has the zeros after the program too.
	Stub *io.SectionReader
	// Bundle ends where the file does, whatever its Size says.
	Bundle *io.SectionReader
	// BinarySHA256 is that of the hyperkube in the bundle, which the stub checks before it runs it.
	BinarySHA256 [sha256.Size]byte
}

// Open finds the parts of a self-installing file.
func Open(r io.ReaderAt) (*File, error) {
	size := int64(binary.Size(header{}))
	for offset := int64(block); offset < maxStub; offset += block {
		var h header
		err := binary.Read(io.NewSectionReader(r, offset, size), binary.BigEndian, &h)
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			offset = maxStub
		case err != nil:
			return nil, err
		case string(h.Magic[:]) != magic || h.Offset != uint64(offset):
		case h.Format != Format:
			return nil, fmt.Errorf("this self-installing file has format %d, and this program reads %d; "+
				"run the file itself", h.Format, Format)
		default:
			return &File{Stub: io.NewSectionReader(r, 0, offset), Bundle: from(r, offset+size), BinarySHA256: h.BinarySHA256}, nil
		}
	}
	return nil, errors.New("this program has no bundle in it: it is cut short, stripped, or not a release's hyperkube-linux-ARCH.run")
}

// Bundle returns the bundle within a self-installing file, and any file that is not a program as it is.
func Bundle(r io.ReaderAt) (*io.SectionReader, error) {
	var start [len(elfMagic)]byte
	if n, _ := r.ReadAt(start[:], 0); string(start[:n]) != elfMagic {
		return from(r, 0), nil
	}
	file, err := Open(r)
	if err != nil {
		return nil, err
	}
	return file.Bundle, nil
}

func from(r io.ReaderAt, offset int64) *io.SectionReader {
	return io.NewSectionReader(r, offset, math.MaxInt64-offset)
}
