package gzsplice

import (
	"io"
	"time"

	"hyperpack/internal/lib/fstree"
)

// WriteTar writes the entries as a .tar.gz.
func WriteTar(w io.Writer, entries []fstree.Entry, modified time.Time, blocks Blocks) error {
	z, err := NewWriter(w, blocks)
	if err != nil {
		return err
	}
	if err := fstree.WriteTar(z, entries, modified); err != nil {
		return err
	}
	return z.Close()
}
