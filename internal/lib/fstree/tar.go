package fstree

import (
	"archive/tar"
	"fmt"
	"io"
	"time"
)

const tarBlock = 512

// WriteTar writes the entries, in the order given, as a tar stream that depends on nothing but its
// arguments. Files go through WriteContent, so w may take shortcuts with them.
func WriteTar(w io.Writer, entries []Entry, modified time.Time) error {
	for _, entry := range entries {
		if err := writeTarEntry(w, entry, modified); err != nil {
			return fmt.Errorf("%s: %w", entry.Path, err)
		}
	}
	_, err := w.Write(make([]byte, 2*tarBlock))
	return err
}

func writeTarEntry(w io.Writer, entry Entry, modified time.Time) error {
	// GNU's form of long names is the one that both dpkg and container runtimes read.
	header := tar.Header{
		Name: entry.Path, Mode: entry.Mode, ModTime: time.Unix(modified.Unix(), 0),
		Uname: "root", Gname: "root", Format: tar.FormatGNU,
	}
	switch entry.Kind {
	case Directory:
		header.Typeflag, header.Name = tar.TypeDir, entry.Path+"/"
	case SymbolicLink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Target
	case Regular:
		header.Typeflag, header.Size = tar.TypeReg, entry.Content.Size
	}
	// archive/tar only encodes the header: content sent through it would reach w as anonymous bytes.
	if err := tar.NewWriter(w).WriteHeader(&header); err != nil || header.Size == 0 {
		return err
	}
	if err := WriteContent(w, entry.Content); err != nil {
		return err
	}
	_, err := w.Write(make([]byte, -header.Size&(tarBlock-1)))
	return err
}
