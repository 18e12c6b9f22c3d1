package outdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
)

// Held is a file that one run may replace, such as a delta. No build or other such run writes in its folder meanwhile.
type Held struct {
	path string
	lock *flock.Flock
}

// Hold takes hold of the folder of a file, which need not exist yet. It removes what killed runs wrote aside for it.
func Hold(ctx context.Context, file string, notef func(string, ...any)) (*Held, error) {
	dir := filepath.Dir(file)
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; name the file to write", file)
	}
	h := &Held{path: file, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
	held, err := h.lock.TryLock()
	if err == nil && !held {
		notef("Waiting for another run that writes into %s.", dir)
		_, err = h.lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write into the folder %s: %w", dir, err)
	}
	h.sweep()
	return h, nil
}

// sweep only frees room, so what it cannot remove is no reason to stop.
func (h *Held) sweep() {
	// renameio adds a random 63-bit number to the name.
	pending := regexp.MustCompile(`^\.` + regexp.QuoteMeta(filepath.Base(h.path)) + `\d{15,19}$`)
	entries, _ := os.ReadDir(filepath.Dir(h.path))
	for _, entry := range entries {
		if entry.Name() == stagingName || entry.Type().IsRegular() && pending.MatchString(entry.Name()) {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(h.path), entry.Name()))
		}
	}
}

// Replace has write make the file elsewhere, with any of the companions that the suffixes name, such as a signature.
// Nothing changes unless write succeeds. A companion that it does not make is removed.
func (h *Held) Replace(write func(path string) error, suffixes ...string) error {
	staging := filepath.Join(filepath.Dir(h.path), stagingName)
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	staged := filepath.Join(staging, filepath.Base(h.path))
	if err := write(staged); err != nil {
		return err
	}
	// The file comes last. A kill then leaves a signature that does not match, and never a new file that seems unsigned.
	for _, suffix := range suffixes {
		err := os.Rename(staged+suffix, h.path+suffix)
		if errors.Is(err, fs.ErrNotExist) {
			err = os.Remove(h.path + suffix)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if info, err := os.Stat(h.path); err == nil {
		if err := os.Chmod(staged, info.Mode().Perm()); err != nil {
			return err
		}
	}
	return os.Rename(staged, h.path)
}

// Close lets go of the folder.
func (h *Held) Close() error { return h.lock.Unlock() }
