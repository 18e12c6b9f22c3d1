package installed

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/release/bundle"
)

// Stage unpacks a bundle, or rebuilds a delta's release, beside the current release, which stays in use.
func (s *Store) Stage(ctx context.Context, b *bundle.Bundle) error {
	extract, err := s.extractor(b)
	if err := cmp.Or(err, s.checkRoom(b.Size)); err != nil {
		return err
	}
	return s.stage(&b.Description, func() error {
		return extract(ctx, func(name string, content io.Reader) error {
			mode := installtree.Mode(b.Release, name)
			same := s.findSame(b.Files, name, mode)
			if same == "" {
				return s.create(inSlot(spare, name), mode, content)
			}
			if _, err := io.Copy(io.Discard, content); err != nil {
				return err
			}
			return s.hardLink(same, inSlot(spare, name))
		})
	})
}

// findSame returns an undamaged large file of the current slot that equals a new one, or "". Sharing it saves room and
// writes, and the servers that go on running do not hold a deleted binary open.
func (s *Store) findSame(files []releaseinfo.File, name string, mode fs.FileMode) string {
	const large = 1 << 20
	i := slices.IndexFunc(files, func(file releaseinfo.File) bool { return file.Path == name })
	if i < 0 || files[i].Size < large {
		return ""
	}
	slot, err := s.Current()
	if err != nil {
		return ""
	}
	for _, file := range slot.Files {
		if have := inSlot(current, file.Path); file.SHA256 == files[i].SHA256 {
			if info, err := s.root.Lstat(have); err == nil && info.Mode() == mode && s.checkDigest(have, file.SHA256) == nil {
				return have
			}
		}
	}
	return ""
}

// StagePrevious stages the previous release again, in hard links that take no room.
func (s *Store) StagePrevious() error {
	slot, err := s.Previous()
	if err != nil {
		return err
	}
	if err := s.checkDigest(inSlot(previous, installtree.Binary), slot.Platform().BinarySHA256); err != nil {
		return err
	}
	return s.stage(&slot.Description, func() error {
		return fs.WalkDir(s.root.FS(), previous, func(name string, entry fs.DirEntry, err error) error {
			// A rollback must not bring back a key that has been retired since.
			if err != nil || entry.IsDir() || name == path.Join(previous, pendingKeys) {
				return err
			}
			return s.hardLink(name, spare+strings.TrimPrefix(name, previous))
		})
	})
}

func (s *Store) stage(description *installtree.Description, fill func() error) error {
	if err := s.FinishPending(); err != nil {
		return err
	}
	if err := s.checkNothingForeign(description); err != nil {
		return err
	}
	err := cmp.Or(s.Protect(), fill())
	if err == nil {
		err = s.labelAsProgram(inSlot(spare, installtree.Binary))
	}
	if err == nil {
		err = s.create(path.Join(spare, trialMark), 0o644, strings.NewReader(""))
	}
	if err != nil {
		return errors.Join(err, s.removeAll(spare))
	}
	return nil
}

// Holds reports whether this release is the current one, with the files of its slot undamaged.
func (s *Store) Holds(release *installtree.Description) bool {
	slot, err := s.Current()
	return err == nil && slot.ID == release.ID && !slices.ContainsFunc(release.Files, func(file releaseinfo.File) bool {
		inside := file.Path == installtree.Binary || path.Dir(file.Path) == installtree.DataDir
		return inside && s.checkDigest(file.Path, file.SHA256) != nil ||
			!inside && file.Link == "" && s.linked() && s.checkDigest(inSlot(current, file.Path), file.SHA256) != nil
	})
}

func (s *Store) checkDigest(name, want string) error {
	file, err := s.root.Open(name)
	if err != nil {
		return s.explain(err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != want {
		return fmt.Errorf("%s is damaged; install that release's bundle instead", s.hostPath(name))
	}
	return nil
}

// CheckWritable refuses a machine on which no release can be installed, however small.
func (s *Store) CheckWritable() error { return s.checkRoom(0) }

func (s *Store) checkRoom(size int64) error {
	dir, err := s.root.Open(path.Dir(current))
	if err != nil {
		// The folder does not exist yet, or its fault will show when it is written to.
		if dir, err = s.root.Open("."); err != nil {
			return err
		}
	}
	defer dir.Close()
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &disk); err != nil {
		return err
	}
	if disk.Flags&unix.ST_RDONLY != 0 {
		return fmt.Errorf("%s is read-only; if hyperkube came as a system extension, "+
			"replace its hyperkube.raw and run `systemd-sysext refresh`", s.hostPath("usr"))
	}
	if free := disk.Bfree * uint64(disk.Bsize); disk.Blocks > 0 && free < uint64(size) {
		return s.explain(fmt.Errorf("%w: the release needs %d MiB and %d MiB are free", unix.ENOSPC, size>>20, free>>20))
	}
	return nil
}

// checkNothingForeign refuses to replace a file that no release of ours put there. A bare
// /usr/bin/hyperkube is not foreign: it is how the installer reaches a machine.
func (s *Store) checkNothingForeign(next *installtree.Description) error {
	var ours []releaseinfo.File
	if slot, err := s.Current(); err == nil {
		ours = slot.Files
	} else if !errors.Is(err, ErrEmpty) {
		return err
	}
	var foreign []string
	for _, file := range outside(next) {
		if _, err := s.root.Lstat(file.Path); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return s.explain(err)
		}
		target, _ := s.root.Readlink(file.Path)
		listed := slices.ContainsFunc(ours, func(our releaseinfo.File) bool { return our.Path == file.Path })
		if !listed && file.Path != installtree.Binary && path.Base(target) != binaryName && (target == "" || target != file.Link) {
			foreign = append(foreign, s.hostPath(file.Path))
		}
	}
	if len(foreign) > 0 {
		return fmt.Errorf("other software owns %s; remove its package, or move the files away", strings.Join(foreign, ", "))
	}
	return nil
}
