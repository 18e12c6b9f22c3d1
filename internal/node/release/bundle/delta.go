package bundle

import (
	"archive/tar"
	"fmt"
	"io"

	"hyperpack/internal/model/delta"
)

// readDelta holds the release that a delta makes to the rules of a bundle.
func readDelta(stream io.Reader, body io.ReaderAt) (*Bundle, error) {
	d, err := delta.Read(stream, body)
	if err != nil {
		return nil, err
	}
	seen := newInventory()
	for _, file := range d.To.Files {
		header := tar.Header{Name: file.Path, Typeflag: tar.TypeReg, Size: file.Size}
		if file.Link != "" {
			header = tar.Header{Name: file.Path, Typeflag: tar.TypeSymlink, Linkname: file.Link}
		}
		if _, err := seen.add(&header); err != nil {
			return nil, fmt.Errorf("this is not a delta that hyperpack wrote: its entry %.300q %w", file.Path, err)
		}
	}
	return &Bundle{Description: d.To, Size: d.Size + d.Scratch, Delta: d}, nil
}

// BaseID returns the ID of the release that a delta needs, or "" for a whole bundle.
func (b *Bundle) BaseID() string {
	if b.Delta == nil {
		return ""
	}
	return b.Delta.From.ID
}
