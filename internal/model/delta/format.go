// Package delta is the format of a delta, and rebuilds the release that one gives from the release that it needs.
//
// A delta is the line Magic, its sections, and the SHA-256 of all that. A signedfile trailer may follow.
// A section is its size in 8 big-endian bytes, and then its bytes. All but the last are zstd streams.
package delta

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/pieces"
)

// Format is the format number that this program writes, and the only one that it reads.
const Format = 1

const magicStart = "hyperkube delta "

// Magic starts a delta of this Format. A binary that has these bytes can apply it, which is how hyperpack knows.
// It is a variable so that the compiler keeps it in one piece.
var Magic = []byte(magicStart + "1\n")

// The sections, in their order.
const (
	headerSection = iota
	contentsSection
	releaseSection
	// The script has the pieces of each listed regular file but release.json, in the list's order.
	scriptSection
	literalsSection
	dataSection
	sectionCount
)

// The limits on a delta.
const (
	// MaxSize limits the delta, and the sum of the files that it gives.
	MaxSize = 32 << 30
	// MaxUnpacked limits the sum of the old release's compressed parts that are unpacked.
	MaxUnpacked = 4 << 30
	// MaxSources limits the old files and compressed parts that are read.
	MaxSources = 16384
	// maxDocument limits the header, contents.json and release.json.
	maxDocument = 16 << 20
	window      = 2 << 20
)

// Base names the release that a delta needs.
type Base struct {
	// ID is that of its installtree.Description.
	ID         string `json:"id"`
	Name       string `json:"name"`
	Kubernetes string `json:"kubernetes"`
}

func (b Base) String() string { return fmt.Sprintf("%s (build %.8s)", b.Name, b.ID) }

// Header is the first section, as JSON.
type Header struct {
	From Base `json:"from"`
	// Sources are what the script's pieces read, by their position here.
	Sources []Source `json:"sources"`
	// Scratch is the most room that rebuilding takes besides the new files.
	Scratch int64 `json:"scratch"`
	// Zstd is the version of pieces.ZstdModule that rebuilding needs. It is empty if any will do.
	Zstd string `json:"zstd,omitempty"`
}

// Source is a file of the old release, or else what a compressed stream within an earlier source unpacks to.
type Source struct {
	Path   string    `json:"path,omitempty"`
	Op     pieces.Op `json:"op,omitempty"`
	In     int64     `json:"in,omitempty"`
	Offset int64     `json:"offset,omitempty"`
	Size   int64     `json:"size,omitempty"`
}

// ZstdVersion returns the version of pieces.ZstdModule in this program, or "" if that is not known.
// Tests replace it, since their programs list no modules.
var ZstdVersion = func() string {
	if info, known := debug.ReadBuildInfo(); known {
		for _, module := range info.Deps {
			if module.Path != pieces.ZstdModule {
				continue
			}
			// A replacement by another version of the module holds it back.
			if module.Replace != nil {
				module = module.Replace
			}
			if module.Path == pieces.ZstdModule {
				return module.Version
			}
		}
	}
	return ""
}

// NewCompressor returns a writer of a compressed section.
func NewCompressor(w io.Writer) (*zstd.Encoder, error) {
	return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
}

func newDecompressor(r io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
}

// Parts are what a delta is written from.
type Parts struct {
	Header
	// Contents and Release are the new release's contents.json and release.json.
	Contents, Release, Script []byte
	// Literals is from NewCompressor.
	Literals, Data *io.SectionReader
}

// Write writes an unsigned delta.
func Write(w io.Writer, parts Parts) error {
	header, err := json.Marshal(parts.Header)
	if err != nil {
		return err
	}
	z, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window), zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	var sections []*io.SectionReader
	for _, plain := range [][]byte{header, parts.Contents, parts.Release, parts.Script} {
		packed := z.EncodeAll(plain, nil)
		sections = append(sections, io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))))
	}
	all := []io.Reader{bytes.NewReader(Magic)}
	for _, section := range append(sections, parts.Literals, parts.Data) {
		all = append(all, bytes.NewReader(binary.BigEndian.AppendUint64(nil, uint64(section.Size()))), section)
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, hash), io.MultiReader(all...)); err != nil {
		return err
	}
	_, err = w.Write(hash.Sum(nil))
	return err
}
