package installed

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// Size returns the room that the slot's files take.
func (s *Slot) Size() (size int64) {
	for _, file := range s.Files {
		size += file.Size
	}
	return size
}

// Export writes the current release as a bundle, which installs the same files as the vendor's. The caller has read
// the slot, and the export fails if a file no longer matches it.
func (s *Store) Export(ctx context.Context, slot *Slot, w io.Writer) error {
	if s.onTrial() {
		return errors.New("an install on this node has not ended; wait for it, or run `hyperkube node configure`")
	}
	list := releaseinfo.File{Path: path.Join(current, installtree.ContentsName), SHA256: slot.ID}
	info, err := s.root.Stat(list.Path)
	if err != nil {
		return err
	}
	list.Size = info.Size()
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(packed)
	for _, file := range append([]releaseinfo.File{list}, slot.Files...) {
		if err := errors.Join(context.Cause(ctx), s.exportFile(archive, slot, file)); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}

func (s *Store) exportFile(archive *tar.Writer, slot *Slot, file releaseinfo.File) error {
	header := tar.Header{Name: file.Path, Mode: int64(installtree.Mode(slot.Release, file.Path)), Size: file.Size, ModTime: time.Unix(0, 0)}
	if file.Link != "" {
		header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
	}
	if err := archive.WriteHeader(&header); err != nil || file.Link != "" {
		return err
	}
	name, hash := s.locate(current, file.Path), sha256.New()
	content, err := s.root.Open(name)
	if err == nil {
		defer content.Close()
		if _, err := io.Copy(io.MultiWriter(archive, hash), io.LimitReader(content, file.Size)); err != nil {
			return err
		}
	}
	if err != nil || fmt.Sprintf("%x", hash.Sum(nil)) != file.SHA256 {
		return fmt.Errorf("%s is missing or damaged; run this on another node that has %s", s.hostPath(name), slot.Release.Name())
	}
	return nil
}
