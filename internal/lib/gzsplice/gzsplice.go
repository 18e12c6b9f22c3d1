// Package gzsplice writes gzip streams that reuse the deflate blocks of big files, so that a binary is
// compressed once however many layers and tarballs hold it. The bytes do not depend on the core count.
package gzsplice

import (
	"encoding/binary"
	"hash"
	"hash/crc32"
	"io"
	"runtime"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/pgzip"

	"hyperpack/internal/lib/fstree"
)

const (
	// level is the lowest at which two copies of the binary fit the server tarball's size goal.
	level = 5
	// bigFile is the size from which a file's blocks are worth keeping.
	bigFile = 8 << 20
	// blockSize and maxWorkers bound the memory of Deflate.
	blockSize  = 1 << 20
	maxWorkers = 8
)

// header has no name, time or host in it.
var header = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}

// Deflate compresses content on several cores into blocks that can stand anywhere in a deflate
// stream: they end on a byte boundary, and none is marked final.
func Deflate(w io.Writer, content fstree.Content) error {
	blocks := &unframer{w: w, skip: len(header)}
	compressor, err := pgzip.NewWriterLevel(blocks, level)
	if err != nil {
		return err
	}
	defer compressor.Close()
	if err := compressor.SetConcurrency(blockSize, min(runtime.GOMAXPROCS(0), maxWorkers)+1); err != nil {
		return err
	}
	if err := content.CopyTo(compressor); err != nil {
		return err
	}
	if err := compressor.Flush(); err != nil {
		return err
	}
	blocks.w = io.Discard
	return nil
}

// unframer drops the gzip header from what passes through it.
type unframer struct {
	w    io.Writer
	skip int
}

func (u *unframer) Write(p []byte) (int, error) {
	skipped := min(u.skip, len(p))
	u.skip -= skipped
	n, err := u.w.Write(p[skipped:])
	return skipped + n, err
}

// Blocks returns what Deflate makes of a file, typically from a cache.
type Blocks func(fstree.Content) (fstree.Content, error)

// Writer writes one gzip member. It is an fstree.ContentWriter.
type Writer struct {
	w       io.Writer
	blocks  Blocks
	deflate *flate.Writer
	crc     hash.Hash32
	size    int64
}

// NewWriter starts a gzip stream on w. With nil blocks, big files are compressed in place, to the same bytes.
func NewWriter(w io.Writer, blocks Blocks) (*Writer, error) {
	deflate, err := flate.NewWriter(w, level)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(header)
	return &Writer{w: w, blocks: blocks, deflate: deflate, crc: crc32.NewIEEE()}, err
}

func (z *Writer) Write(p []byte) (int, error) {
	z.size += int64(len(p))
	z.crc.Write(p)
	return z.deflate.Write(p)
}

// WriteContent adds a whole file, by its ready-made blocks if it is big.
func (z *Writer) WriteContent(content fstree.Content) error {
	if content.Size < bigFile {
		return content.CopyTo(z)
	}
	// What follows the foreign blocks must not refer back across them, hence the reset.
	if err := z.deflate.Flush(); err != nil {
		return err
	}
	defer z.deflate.Reset(z.w)
	z.size += content.Size
	if content.Compressed {
		return z.store(content)
	}
	if err := content.CopyTo(z.crc); err != nil {
		return err
	}
	if z.blocks == nil {
		return Deflate(z.w, content)
	}
	blocks, err := z.blocks(content)
	if err != nil {
		return err
	}
	return fstree.WriteContent(z.w, blocks)
}

func (z *Writer) store(content fstree.Content) error {
	stored, err := flate.NewWriter(z.w, flate.NoCompression)
	if err != nil {
		return err
	}
	if err := content.CopyTo(io.MultiWriter(stored, z.crc)); err != nil {
		return err
	}
	return stored.Flush()
}

// Close ends the stream.
func (z *Writer) Close() error {
	if err := z.deflate.Close(); err != nil {
		return err
	}
	// gzip records the size modulo 2^32.
	return binary.Write(z.w, binary.LittleEndian, [2]uint32{z.crc.Sum32(), uint32(z.size)})
}
