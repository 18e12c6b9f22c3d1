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

// Fingerprint identifies what WriteTar would write, without reading content whose identity is known.
func Fingerprint(entries []Entry, modified time.Time) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, modified.Unix())
	for _, entry := range entries {
		identity := entry.Content.Recipe
		if entry.Kind == Regular && identity == "" {
			var err error
			if identity, err = entry.Content.Digest(); err != nil {
				return "", fmt.Errorf("%s: %w", entry.Path, err)
			}
		}
		fmt.Fprintf(hash, "%q %d %o %q %s\n", entry.Path, entry.Kind, entry.Mode, entry.Target, identity)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// TarContent returns the tar stream of entries as content that is generated each time it is read.
func TarContent(entries []Entry, modified time.Time) (Content, error) {
	recipe, err := Fingerprint(entries, modified)
	if err != nil {
		return Content{}, err
	}
	var size counter
	if err := WriteTar(&size, entries, modified); err != nil {
		return Content{}, err
	}
	return Content{Size: int64(size), Recipe: "tar:" + recipe, Open: func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(WriteTar(w, entries, modified)) }()
		return r, nil
	}}, nil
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
