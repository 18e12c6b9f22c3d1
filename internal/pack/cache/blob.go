package cache

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"hyperpack/internal/lib/fstree"
)

// Put stores what write writes.
func (c *Cache) Put(write func(io.Writer) error) (Sum, error) {
	file, err := os.CreateTemp(c.scratch, "blob")
	if err != nil {
		return Sum{}, err
	}
	sum, err := c.SumOf(file, write)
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

// SumKey is the key under which the Sum of the bytes with this SHA-256 is remembered.
func SumKey(sha256Hex string) any { return []string{"sum", sha256Hex} }

// HasDigest reports whether the file at path has this SHA-256. It is quick for a digest seen before.
func (c *Cache) HasDigest(path, sha256Hex string) (bool, error) {
	key := SumKey(sha256Hex)
	var known Sum
	if c.Recall(key, &known) {
		return known.Matches(path), nil
	}
	content, err := fstree.FromFile(path)
	if err != nil {
		return false, err
	}
	sum, err := c.SumOf(io.Discard, content.CopyTo)
	if err != nil || sum.SHA256 != sha256Hex {
		return false, err
	}
	return true, c.Remember(key, sum)
}
