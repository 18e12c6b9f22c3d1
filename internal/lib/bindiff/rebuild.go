package bindiff

import (
	"fmt"
	"io"
	"sort"
)

const (
	chunkSize = 64 << 10
	margin    = 64 // old bytes on each side of a chunk, as context
)

// A rebuilder makes the new file one chunk at a time. The encoder does so too, to have the decoder's state.
type rebuilder struct {
	*plan
	c      *coder
	w      io.Writer
	old    io.ReaderAt
	target []byte // only in the encoder
	fields *fieldModel
	bytes  *byteModel

	at            int // how much is written
	source, chunk []byte
	list, table   []byte // of the bucket index
}

func rebuild(w io.Writer, c *coder, p *plan, old io.ReaderAt, target []byte) error {
	if c.err != nil {
		return c.err
	}
	room := min(chunkSize, p.size) + 3 // a chunk ends after its last field
	r := &rebuilder{
		plan: p, c: c, w: w, old: old, target: target, bytes: newByteModel(c, p.size),
		source: make([]byte, room+2*margin), chunk: make([]byte, room), list: make([]byte, p.buckets.listSize()),
	}
	if len(p.regions) > 0 {
		r.fields = newFieldModel(c, p)
	}
	for _, s := range p.copies {
		r.insertUntil(int(s.to))
		for r.at < s.toEnd() && c.err == nil {
			r.copyChunk(r.at-s.shift(), s.toEnd()-r.at)
		}
	}
	r.insertUntil(p.size)
	return c.err
}

// wanted returns the next n bytes of the new file in the encoder, and nil in the decoder.
func (r *rebuilder) wanted(n int) []byte {
	if !r.c.encoding() {
		return nil
	}
	return r.target[r.at : r.at+n]
}

func (r *rebuilder) insertUntil(end int) {
	for r.at < end && r.c.err == nil {
		chunk := r.chunk[:min(chunkSize, end-r.at)]
		r.bytes.insert(chunk, r.wanted(len(chunk)))
		r.write(chunk)
	}
}

// copyChunk writes up to n bytes that resemble those at the offset from. It stops at the edge of a region.
func (r *rebuilder) copyChunk(from, n int) {
	i := sort.Search(len(r.regions), func(i int) bool { return r.regions[i].end > from })
	inside := i < len(r.regions) && r.regions[i].start <= from
	if inside {
		n = min(n, r.regions[i].end-from)
	} else if i < len(r.regions) {
		n = min(n, r.regions[i].start-from)
	}
	chunk := r.chunk[:min(n, len(r.chunk))]
	source := r.read(from, len(chunk))
	copy(chunk, source[margin:])
	if inside {
		done := r.fields.predict(i, chunk, r.wanted(len(chunk)), source, from, r.at)
		if len(chunk) < n {
			chunk = chunk[:done]
		}
	}
	r.bytes.correct(chunk, r.wanted(len(chunk)), 2*i+bitOf(inside), from)
	r.write(chunk)
}

// read returns n old bytes between their margins, which are zero outside the file.
func (r *rebuilder) read(from, n int) []byte {
	source := r.source[:n+2*margin]
	clear(source)
	if from >= r.oldSize {
		if r.table == nil {
			r.table = r.buckets.table(r.list)
		}
		copy(source[margin:], r.table[from-r.oldSize:])
		return source
	}
	start, end := max(from-margin, 0), min(from+n+margin, r.oldSize)
	if got, err := r.old.ReadAt(source[start-from+margin:][:end-start], int64(start)); got < end-start {
		r.c.fail(fmt.Errorf("read the old file: %w", err))
	}
	return source
}

func (r *rebuilder) write(chunk []byte) {
	if r.c.err != nil {
		return
	}
	if offset := r.at - r.buckets.list; offset > -len(chunk) && offset < len(r.list) {
		copy(r.list[max(offset, 0):], chunk[max(-offset, 0):])
	}
	_, err := r.w.Write(chunk)
	r.c.fail(err)
	r.at += len(chunk)
}
