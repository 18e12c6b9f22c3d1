package fstree

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"time"
)

// Digest returns the content's SHA-256 in hex, reading it only if that is not known.
func (c Content) Digest() (string, error) {
	if c.SHA256 != "" {
		return c.SHA256, nil
	}
	hash := sha256.New()
	err := c.CopyTo(hash)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Identity returns the content's recipe, or else its digest.
func (c Content) Identity() (string, error) {
	if c.Recipe != "" {
		return c.Recipe, nil
	}
	return c.Digest()
}

// Fingerprint identifies what WriteTar would write, without reading content whose identity is known.
func Fingerprint(entries []Entry, modified time.Time) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, modified.Unix())
	for _, entry := range entries {
		var identity string
		if entry.Kind == Regular {
			var err error
			if identity, err = entry.Content.Identity(); err != nil {
				return "", fmt.Errorf("%s: %w", entry.Path, err)
			}
		}
		fmt.Fprintf(hash, "%q %d %o %q %s\n", entry.Path, entry.Kind, entry.Mode, entry.Target, identity)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Generated returns content that write produces anew each time it is read. Measuring it reads no
// file that write passes to WriteContent.
func Generated(recipe string, write func(io.Writer) error) (Content, error) {
	var size counter
	err := write(&size)
	return Content{Size: int64(size), Recipe: recipe, Open: Piped(write)}, err
}

// Piped returns an Open function that reads what write writes.
func Piped(write func(io.Writer) error) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(write(w)) }()
		return r, nil
	}
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func (c *counter) WriteContent(content Content) error {
	*c += counter(content.Size)
	return nil
}
