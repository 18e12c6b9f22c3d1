package fstree

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// Content is a regular file's bytes, opened on demand so that big files are never held in memory.
type Content struct {
	Size int64
	Open func() (io.ReadCloser, error)
	// SHA256 is the hex digest where it is already known. Writers use it to recognise work done before.
	SHA256 string
	// Compressed marks bytes that another compression would not shrink.
	Compressed bool
}

// Bytes returns content held in memory.
func Bytes(data []byte) Content {
	return Content{
		Size: int64(len(data)),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
	}
}

// Text returns content held in memory.
func Text(text string) Content { return Bytes([]byte(text)) }

// FromFile returns the content of a file on disk.
func FromFile(path string) (Content, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Content{}, err
	}
	if !info.Mode().IsRegular() {
		return Content{}, fmt.Errorf("%s is not a regular file", path)
	}
	return Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(path) }}, nil
}

// ReadAll returns the whole content. It is for small files.
func (c Content) ReadAll() ([]byte, error) {
	var buffer bytes.Buffer
	err := c.CopyTo(&buffer)
	return buffer.Bytes(), err
}

// CopyTo writes the content's plain bytes to w, and fails if there are not exactly Size of them.
func (c Content) CopyTo(w io.Writer) error {
	r, err := c.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	// The limit of one byte more shows up a file that has grown.
	n, err := io.CopyBuffer(w, io.LimitReader(r, c.Size+1), make([]byte, min(c.Size+1, 256<<10)))
	if err != nil {
		return err
	}
	if n != c.Size {
		return fmt.Errorf("the file changed size while it was read: expected %d bytes", c.Size)
	}
	return nil
}

// A ContentWriter is a writer with a better way to take a whole file than byte by byte.
type ContentWriter interface {
	io.Writer
	WriteContent(Content) error
}

// WriteContent writes c to w, by w's shortcut if it has one.
func WriteContent(w io.Writer, c Content) error {
	if shortcut, ok := w.(ContentWriter); ok {
		return shortcut.WriteContent(c)
	}
	return c.CopyTo(w)
}
