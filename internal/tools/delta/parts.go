package delta

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strconv"
	"strings"

	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
)

const (
	// minOpened is the size below which a part is neither opened nor patched: the literals hold it as cheaply.
	minOpened = 1 << 10
	// maxParts bounds the memory that a release's parts take. Beyond it, archives stay closed.
	maxParts = 400_000
	tarBlock = 512
)

// maxPatched bounds the memory of one patch. A larger part is cut into chunks. Tests lower both.
var maxPatched, chunkSize int64 = 320 << 20, 64 << 20

// A source is a file of a release, or what a compressed part unpacks to.
type source struct {
	content *io.SectionReader
	path    string
	// The rest is for an unpacked one.
	op     pieces.Op
	stream extent
	// recipe is empty for Zstd.
	plain, recipe *part
	depth         int
}

// An extent is a range of a source.
type extent struct {
	in           *source
	offset, size int64
}

func (e extent) reader() *io.SectionReader {
	return io.NewSectionReader(e.in.content, e.offset, e.size)
}

func (e extent) end() int64 { return e.offset + e.size }

func (e extent) slice(from, to int64) extent { return extent{e.in, e.offset + from, to - from} }

func (e extent) bytes() ([]byte, error) {
	data := make([]byte, e.size)
	_, err := io.ReadFull(e.reader(), data)
	return data, err
}

// A part is a file, or something within one that another release may have too.
type part struct {
	extent
	sum [sha256.Size]byte
	// An opened archive has children, which are all of it, end to end. An opened compressed part has unpacked.
	children []*part
	unpacked *source
	// next follows it in its archive.
	next *part
	// around is the part that a chunk was cut from.
	around *part
}

// side is a release, taken apart as far as it differs from the other.
type side struct {
	files map[string]*part
	// bySum has the outermost part with each digest.
	bySum map[[sha256.Size]byte]*part
	// differing are the parts that the other side lacks, outermost first.
	differing []*part
	shelf     *pieces.Shelf
	buffer    []byte
	// fresh are the parts that are not yet examined.
	fresh           []*part
	parts, unpacked int
}

func newSide(p *payload) (*side, error) {
	shelf, err := pieces.NewShelf(p.scratchDir, delta.MaxUnpacked)
	s := &side{files: map[string]*part{}, bySum: map[[sha256.Size]byte]*part{}, shelf: shelf, buffer: make([]byte, 256<<10)}
	for _, file := range p.Files {
		if file.Link == "" && file.Path != delta.ReleasePath {
			in := &source{content: io.NewSectionReader(p.files[file.Path], 0, file.Size), path: file.Path}
			s.files[file.Path] = s.note(&part{extent: extent{in: in, size: file.Size}, sum: p.sums[file.Path]})
		}
	}
	return s, err
}

func (s *side) note(p *part) *part {
	if s.bySum[p.sum] == nil {
		s.bySum[p.sum] = p
	}
	s.fresh = append(s.fresh, p)
	s.parts++
	return p
}

func (s *side) add(ctx context.Context, e extent) (*part, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, interruptible{ctx, e.reader()}, s.buffer)
	return s.note(&part{extent: e, sum: [sha256.Size]byte(hash.Sum(nil))}), err
}

// takeApart opens what differs between two sides, a level at a time, so that what has only moved stays closed.
func takeApart(ctx context.Context, old, next *side, withZstd bool) error {
	const maxLevels = 10
	for level := range maxLevels {
		var compressed [2][]*part
		sides, fresh := [2]*side{old, next}, [2][]*part{old.fresh, next.fresh}
		old.fresh, next.fresh = nil, nil
		for i, s := range sides {
			for _, p := range fresh[i] {
				differs := sides[1-i].bySum[p.sum] == nil
				// An old file that stays may still have a layer that a new one needs.
				if p.size < minOpened || !differs && (level > 0 || s == next) {
					continue
				}
				if err := s.openArchive(ctx, p); err != nil {
					return err
				}
				if differs {
					s.differing = append(s.differing, p)
				}
				if differs && p.children == nil && (p.isCompressed() && !p.isRuntime() || withZstd && p.isRuntime()) {
					compressed[i] = append(compressed[i], p)
				}
			}
		}
		for i, s := range sides {
			// Unpacking is slow, and no use if the other side has nothing to compare with.
			for _, p := range compressed[i] {
				if len(compressed[1-i]) > 0 {
					if err := s.unpack(ctx, p); err != nil && !errors.Is(err, pieces.ErrOpaque) {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (p *part) isRuntime() bool {
	return p.in.path == installtree.DataDir+"/"+bundled.ArchiveName && p.size == p.in.content.Size()
}

func (p *part) isCompressed() bool {
	var start [4]byte
	n, _ := p.reader().ReadAt(start[:], 0)
	return strings.HasPrefix(string(start[:n]), "\x1f\x8b\x08") || string(start[:n]) == "\x28\xb5\x2f\xfd"
}

// unpack opens a gzip part or the runtime's archive. Other zstd streams come from compressors that a node does not have.
func (s *side) unpack(ctx context.Context, p *part) error {
	if p.size > pieces.MaxUnpacked || p.in.depth == pieces.MaxDepth || s.unpacked == delta.MaxSources-maxFiles {
		return nil
	}
	in := &source{op: pieces.Zstd, stream: p.extent, depth: p.in.depth + 1}
	if !p.isRuntime() {
		whole := p.reader()
		buffered := bufio.NewReader(whole)
		if _, err := gzip.NewReader(buffered); err != nil {
			return pieces.ErrOpaque
		}
		read, _ := whole.Seek(0, io.SeekCurrent)
		in.op, in.stream = pieces.Deflate, p.slice(read-int64(buffered.Buffered()), p.size)
	}
	unpacked, err := s.shelf.Unpack(ctx, in.op, in.stream.reader())
	if err != nil {
		return err
	}
	s.unpacked++
	p.unpacked, in.content, in.stream.size = in, unpacked.Content, unpacked.Size
	in.recipe = &part{extent: extent{in, unpacked.PlainSize, in.content.Size() - unpacked.PlainSize}}
	in.plain, err = s.add(ctx, extent{in, 0, unpacked.PlainSize})
	return err
}

// openArchive cuts a tar into its headers and its members. Any cut gives a right delta, so it need not know every
// kind of tar, and it takes one that lacks its start or its end, as images.head and images.tail do.
func (s *side) openArchive(ctx context.Context, p *part) error {
	var cuts []int64
	block, r := make([]byte, tarBlock), p.reader()
	for _, at := range []int64{0, p.size % tarBlock} {
		for {
			if _, err := r.ReadAt(block, at); err != nil || s.parts+len(cuts) > maxParts {
				break
			}
			size, err := strconv.ParseUint(strings.Trim(string(block[124:136]), " \x00"), 8, 63)
			if string(block[257:262]) != "ustar" || err != nil {
				// The zeros that end an inner archive.
				if at += tarBlock; [tarBlock]byte(block) == [tarBlock]byte{} && at < 1<<20+lastOf(cuts) {
					continue
				}
				break
			}
			at += tarBlock
			cuts = append(cuts, at, min(at+int64(size), p.size))
			at += (int64(size) + tarBlock - 1) &^ (tarBlock - 1)
		}
		if len(cuts) > 0 {
			return s.cut(ctx, p, cuts)
		}
	}
	return nil
}

func lastOf(cuts []int64) int64 {
	if len(cuts) == 0 {
		return 0
	}
	return cuts[len(cuts)-1]
}

// cut gives a part children that end at these offsets.
func (s *side) cut(ctx context.Context, p *part, cuts []int64) error {
	from := int64(0)
	for _, to := range append(cuts, p.size) {
		if to == from {
			continue
		}
		child, err := s.add(ctx, p.slice(from, to))
		if err != nil {
			return err
		}
		if from = to; len(p.children) > 0 {
			p.children[len(p.children)-1].next = child
		}
		p.children = append(p.children, child)
	}
	return nil
}

// cutLarge cuts what is still closed, and too large to patch, into chunks.
func (s *side) cutLarge(ctx context.Context) error {
	for _, p := range s.differing {
		if p.size <= maxPatched || p.children != nil || p.unpacked != nil {
			continue
		}
		var cuts []int64
		for at := chunkSize; at < p.size; at += chunkSize {
			cuts = append(cuts, at)
		}
		if err := s.cut(ctx, p, cuts); err != nil {
			return err
		}
		for _, chunk := range p.children {
			chunk.around = p
		}
		s.differing = append(s.differing, p.children...)
	}
	return nil
}
