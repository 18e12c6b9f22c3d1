package delta

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// Installed is the release that a delta is applied to.
type Installed struct {
	*installtree.Description
	// Open opens a regular file, by its path in Files.
	Open func(path string) (*os.File, error)
}

// Check refuses an old release from which the new one cannot be rebuilt. It writes nothing.
func (d *Delta) Check(ctx context.Context, old Installed) error {
	if old.ID != d.From.ID {
		return &WrongBaseError{Needs: d.From, Has: Base{ID: old.ID, Name: old.Release.Name()}.String()}
	}
	if d.Zstd != "" && d.Zstd != ZstdVersion() {
		return fmt.Errorf("only the hyperkube of %s can apply this delta; run the installed one, /%s", d.From, installtree.Binary)
	}
	unread := slices.Clone(old.Files)
	for _, source := range d.Sources {
		if source.Path == "" {
			continue
		}
		i := slices.IndexFunc(unread, func(file releaseinfo.File) bool { return file.Path == source.Path && file.Link == "" })
		if i < 0 {
			return d.damaged(fmt.Errorf("it reads %.300q twice, or the old release does not have it", source.Path))
		}
		err := checkFile(old, unread[i])
		unread = slices.Delete(unread, i, i+1)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return &DamagedBaseError{Needs: d.From, Path: source.Path, Err: err}
		}
	}
	return nil
}

func checkFile(old Installed, listed releaseinfo.File) error {
	file, err := old.Open(listed.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, listed.Size+1)); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != listed.SHA256 {
		return errors.New("its SHA-256 has changed")
	}
	return nil
}

// GCPercent suits a command while it rebuilds. The heap is then a few large buffers, so collecting often costs little,
// and keeps it from doubling.
const GCPercent = 20

// Rebuild hands each regular file of the new release to write, which must read it to its end. The files are good only
// if Rebuild succeeds. It takes up to d.Scratch bytes in scratchDir, in files that have no name.
func (d *Delta) Rebuild(ctx context.Context, old Installed, scratchDir string, write func(path string, r io.Reader) error) error {
	if err := d.Check(ctx, old); err != nil {
		return err
	}
	shelf, err := pieces.NewShelf(scratchDir, min(d.Scratch, MaxUnpacked))
	if err != nil {
		return err
	}
	defer shelf.Close()
	builder := &pieces.Builder{Data: d.section(dataSection), ScratchDir: scratchDir}
	for _, source := range d.Sources {
		var content *io.SectionReader
		if source.Path != "" {
			file, err := old.Open(source.Path)
			if err != nil {
				return &DamagedBaseError{Needs: d.From, Path: source.Path, Err: err}
			}
			defer file.Close()
			content = io.NewSectionReader(file, 0, source.Size)
		} else if content, err = unpack(ctx, shelf, builder.Sources, source); err != nil {
			return d.blame(ctx, err)
		}
		builder.Sources = append(builder.Sources, content)
	}
	script, err := newDecompressor(d.section(scriptSection))
	if err != nil {
		return err
	}
	defer script.Close()
	literals, err := newDecompressor(d.section(literalsSection))
	if err != nil {
		return err
	}
	defer literals.Close()
	builder.Script, builder.Literals = bufio.NewReader(script), literals
	for _, file := range d.To.Files {
		switch {
		case file.Path == ReleasePath:
			err = write(file.Path, bytes.NewReader(d.documents[releaseSection]))
		case file.Link == "":
			err = d.rebuildFile(ctx, builder, file, write)
		}
		if err != nil {
			return err
		}
	}
	return write(ContentsPath, bytes.NewReader(d.documents[contentsSection]))
}

func (d *Delta) section(i int) io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(d.sections[i], 0, d.sections[i].Size()), 64<<10)
}

func unpack(ctx context.Context, shelf *pieces.Shelf, earlier []*io.SectionReader, source Source) (*io.SectionReader, error) {
	stream, err := pieces.Within(earlier, source.In, source.Offset, source.Size)
	if err != nil {
		return nil, err
	}
	unpacked, err := shelf.Unpack(ctx, source.Op, stream)
	return unpacked.Content, err
}

var errUnread = errors.New("a rebuilt file was not read to its end")

func (d *Delta) rebuildFile(ctx context.Context, builder *pieces.Builder, file releaseinfo.File, write func(string, io.Reader) error) error {
	r, w := io.Pipe()
	built := make(chan error)
	go func() {
		hash := sha256.New()
		err := builder.Build(ctx, io.MultiWriter(hash, w), file.Size)
		if err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != file.SHA256 {
			err = fmt.Errorf("it gives another %s than it lists", file.Path)
		}
		if err != nil && !errors.Is(err, errUnread) {
			err = d.blame(ctx, err)
		}
		w.CloseWithError(err)
		built <- err
	}()
	err := write(file.Path, r)
	r.CloseWithError(errUnread)
	return cmp.Or(err, <-built)
}

// blame calls every failure the delta's, but for an interruption and a disk's.
func (d *Delta) blame(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.As(err, new(*fs.PathError)) {
		return cmp.Or(context.Cause(ctx), err)
	}
	return d.damaged(err)
}
