package cache

import (
	"bufio"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"sync"

	"github.com/cespare/xxhash/v2"

	"hyperpack/internal/lib/fstree"
)

// Sum identifies bytes. XXH notices damage many times faster than SHA-256 can, so it is what
// later runs check; it is no defence against tampering.
type Sum struct {
	SHA256 string `json:"sha256"`
	XXH    uint64 `json:"xxh"`
	Size   int64  `json:"size"`
}

// Matches reports whether the file at path still holds the bytes.
func (s Sum) Matches(path string) bool {
	content, err := fstree.FromFile(path)
	if err != nil || content.Size != s.Size {
		return false
	}
	xxh := xxhash.New()
	return content.CopyTo(xxh) == nil && xxh.Sum64() == s.XXH
}

// CopyOf copies content to w and returns its sum, without repeating a SHA-256 that is known.
func CopyOf(w io.Writer, content fstree.Content) (Sum, error) {
	digest, err := content.Digest()
	if err != nil {
		return Sum{}, err
	}
	xxh := xxhash.New()
	err = content.CopyTo(io.MultiWriter(w, xxh))
	return Sum{SHA256: digest, XXH: xxh.Sum64(), Size: content.Size}, err
}

// SumOf passes what write writes on to w, and returns its sum.
func (c *Cache) SumOf(w io.Writer, write func(io.Writer) error) (Sum, error) {
	s := &summer{w: w, out: bufio.NewWriterSize(w, 64<<10), sha: sha256.New().(resumable), xxh: xxhash.New(), cache: c}
	if err := write(s); err != nil {
		return Sum{}, err
	}
	return Sum{SHA256: hex.EncodeToString(s.sha.Sum(nil)), XXH: s.xxh.Sum64(), Size: s.size}, s.out.Flush()
}

type resumable interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// summer hashes while it writes.
type summer struct {
	// out is w with a buffer.
	w     io.Writer
	out   *bufio.Writer
	sha   resumable
	xxh   *xxhash.Digest
	size  int64
	cache *Cache
}

func (s *summer) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	return io.MultiWriter(s.sha, s.xxh, s.out).Write(p)
}

// sharedSize is the size from which a file is worth hashing only once.
const sharedSize = 1 << 20

// prefix is the state of both hashes after the start of a stream.
type prefix struct {
	SHA256, XXH []byte
}

// A Skipper is a writer that may already hold what comes next.
type Skipper interface {
	// Skip reports whether it has the next size bytes, after which the stream has this XXH. They then count as written.
	Skip(size int64, xxh uint64) bool
}

// WriteContent hashes a big file once for all the streams that have been the same up to it, in this run or an earlier
// one. Image archives start with the same layers, and a product's bundles with the same big files.
func (s *summer) WriteContent(content fstree.Content) error {
	if content.SHA256 == "" || content.Size < sharedSize {
		return content.CopyTo(s)
	}
	before, err := s.sha.MarshalBinary()
	if err != nil {
		return err
	}
	written := false
	after, _ := s.cache.prefixes.LoadOrStore(string(before)+content.SHA256, sync.OnceValues(func() (state prefix, err error) {
		key := []any{"prefix", before, content.SHA256}
		if s.cache.Recall(key, &state) {
			return state, nil
		}
		written = true
		if err := content.CopyTo(s); err != nil {
			return state, err
		}
		if state.XXH, err = s.xxh.MarshalBinary(); err != nil {
			return state, err
		}
		if state.SHA256, err = s.sha.MarshalBinary(); err != nil {
			return state, err
		}
		return state, s.cache.Remember(key, state)
	}))
	state, err := after.(func() (prefix, error))()
	if err != nil || written {
		return err
	}
	s.size += content.Size
	want := xxhash.New()
	if err := errors.Join(want.UnmarshalBinary(state.XXH), s.out.Flush()); err != nil {
		return err
	}
	if skipper, ok := s.w.(Skipper); ok && skipper.Skip(content.Size, want.Sum64()) {
		s.xxh = want
	} else if err := content.CopyTo(io.MultiWriter(s.xxh, s.out)); err != nil {
		return err
	}
	if s.xxh.Sum64() != want.Sum64() {
		return errors.New("a file changed while it was read; run `hyperpack cache prune --all`, and build again")
	}
	return s.sha.UnmarshalBinary(state.SHA256)
}
