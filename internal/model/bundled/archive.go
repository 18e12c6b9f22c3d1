package bundled

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/model/releaseinfo"
)

const (
	// maxWindow is the most that an archive of format 1 has.
	maxWindow = 64 << 20
	// maxEntries is about ten times what a runtime has.
	maxEntries = 8192
)

// Write writes the archive of a tree of files and folders.
func Write(w io.Writer, tree *fstree.Tree) error {
	packer, err := pieces.NewZstdWriter(w)
	if err != nil {
		return err
	}
	// Smallest first puts ctr just before containerd, which shares most of its code, and so within the compressor's window.
	entries := slices.SortedStableFunc(slices.Values(tree.Entries()), func(a, b fstree.Entry) int {
		return cmp.Compare(a.Content.Size, b.Content.Size)
	})
	// With no date, a release in which the runtime did not change has the same archive, and nodes keep theirs running.
	return errors.Join(fstree.WriteTar(packer, entries, time.Unix(0, 0)), packer.Close())
}

// Walk hands each file of an archive to visit. The files are good only if Walk succeeds, which it does
// only for the archive that want describes.
func Walk(ctx context.Context, archive io.Reader, want *releaseinfo.Runtime, visit func(*tar.Header, io.Reader) error) error {
	hash := sha256.New()
	plain, err := zstd.NewReader(io.TeeReader(archive, hash), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	files, room := tar.NewReader(plain), want.Size
	for entries := 0; ctx.Err() == nil; entries++ {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			if _, err := io.CopyN(io.Discard, plain, 1); !errors.Is(err, io.EOF) {
				return damaged(errors.New("it does not end after its last file"))
			} else if fmt.Sprintf("%x", hash.Sum(nil)) != want.SHA256 {
				return damaged(errors.New("it does not have the SHA-256 in " + releaseinfo.FileName))
			}
			return nil
		case err != nil:
			return damaged(err)
		case entries >= maxEntries || header.Size > room:
			return damaged(errors.New("it holds more than " + releaseinfo.FileName + " says"))
		case header.Typeflag == tar.TypeDir:
			continue
		case header.Typeflag != tar.TypeReg || !fs.ValidPath(header.Name):
			return damaged(fmt.Errorf("%.100q is not a file inside it", header.Name))
		}
		room -= header.Size
		if err := visit(header, blamed{files}); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Unpack writes an archive's files into dir, which must exist, and flushes them to the disk. After an
// error dir holds some of them, so unpack aside and then rename.
func Unpack(ctx context.Context, archive io.Reader, want *releaseinfo.Runtime, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = Walk(ctx, archive, want, func(header *tar.Header, content io.Reader) error {
		if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil {
			return err
		}
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm()&0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	})
	if err != nil {
		return err
	}
	// Flushed after all are written, the small files share one commit of the journal.
	return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

func damaged(err error) error {
	return fmt.Errorf("%s is damaged: %w; install the release again", ArchiveName, err)
}

// blamed tells the archive's faults from those of the disk that is written to.
type blamed struct{ io.Reader }

func (b blamed) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}
