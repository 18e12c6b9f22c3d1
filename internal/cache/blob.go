package cache

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"hyperpack/internal/fstree"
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
	hash := xxhash.New()
	return content.CopyTo(hash) == nil && hash.Sum64() == s.XXH
}

// sumOf returns the sum of what write writes, and passes that on to w.
func sumOf(w io.Writer, write func(io.Writer) error) (Sum, error) {
	sha, xxh, size := sha256.New(), xxhash.New(), new(byteCount)
	buffer := bufio.NewWriterSize(io.MultiWriter(w, sha, xxh, size), 128<<10)
	if err := write(buffer); err != nil {
		return Sum{}, err
	}
	err := buffer.Flush()
	return Sum{SHA256: hex.EncodeToString(sha.Sum(nil)), XXH: xxh.Sum64(), Size: int64(*size)}, err
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// Put stores what write writes.
func (c *Cache) Put(write func(io.Writer) error) (Sum, error) {
	file, err := os.CreateTemp(c.scratch, "blob")
	if err != nil {
		return Sum{}, err
	}
	sum, err := sumOf(file, write)
	// No fsync: what a power cut damages is noticed and made again.
	if err := errors.Join(err, file.Close()); err != nil {
		return Sum{}, errors.Join(err, os.Remove(file.Name()))
	}
	return sum, os.Rename(file.Name(), c.blobPath(sum))
}

// Content returns a stored blob.
func (c *Cache) Content(sum Sum) fstree.Content {
	return fstree.Content{Size: sum.Size, SHA256: sum.SHA256, Open: func() (io.ReadCloser, error) {
		return os.Open(c.blobPath(sum))
	}}
}

func (c *Cache) blobPath(sum Sum) string {
	return filepath.Join(c.dir, blobsDir, filepath.Base(sum.SHA256))
}

// HasDigest reports whether the file at path has this SHA-256. It is quick for a digest seen before.
func (c *Cache) HasDigest(path, sha256Hex string) (bool, error) {
	key := []string{"sum", sha256Hex}
	var known Sum
	if c.Recall(key, &known) && known.Matches(path) {
		return true, nil
	}
	content, err := fstree.FromFile(path)
	if err != nil {
		return false, err
	}
	sum, err := sumOf(io.Discard, content.CopyTo)
	if err != nil || sum.SHA256 != sha256Hex {
		return false, err
	}
	return true, c.Remember(key, sum)
}
