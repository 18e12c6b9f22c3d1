// Package lock is hyperpack.lock: everything that a release takes from outside, pinned.
package lock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/imagesource"
	"hyperpack/internal/pack/spec"
)

const (
	// FileName is the lock's name, beside the spec.
	FileName = "hyperpack.lock"
	// Format is the format number that this program writes, and the newest that it reads.
	Format = 1
	// maxSize is a hundred times a lock for every platform.
	maxSize = 16 << 20
)

// Lock pins a spec's inputs. A part that the spec has not needed yet is absent.
type Lock struct {
	Format int `json:"format"`
	// Date is the time of everything in the release, unless SOURCE_DATE_EPOCH gives one.
	Date    time.Time         `json:"date"`
	Debian  *debian.Lock      `json:"debian,omitempty"`
	Images  []imagesource.Pin `json:"images,omitempty"`
	Go      *compile.Lock     `json:"go,omitempty"`
	Runtime *Runtime          `json:"runtime,omitempty"`
	// Charts holds the archives of charts and of their dependencies. Their images are in Images.
	Charts []charts.Pin `json:"charts,omitempty"`
	// NotCarried holds the strings in charts that look like images and could not be fetched.
	NotCarried []string `json:"notCarried,omitempty"`
}

// Path returns where a spec's lock is.
func Path(s *spec.Spec) string { return filepath.Join(s.Dir, FileName) }

// WithSpec finds a spec as spec.Find does, and reads its lock. Unless the lock is about to be updated, a spec that
// names no version of Kubernetes keeps the lock's, so that a newer hyperpack does not change a release unasked.
func WithSpec(file string, update bool) (*spec.Spec, *Lock, error) {
	s, err := spec.Find(file)
	if err != nil {
		return nil, nil, err
	}
	l, err := Read(Path(s))
	if err != nil || update || l.Go == nil {
		return s, l, err
	}
	if err := s.KeepKubernetes(l.Go.Kubernetes); err != nil {
		return nil, nil, fmt.Errorf("%s pins Kubernetes %s: %w; `hyperpack lock --update` moves it", Path(s), l.Go.Kubernetes, err)
	}
	return s, l, nil
}

// Read reads a lock. With no such file it returns an empty one.
func Read(path string) (*Lock, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Lock{}, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	l, err := Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

// Decode reads and checks a lock.
func Decode(r io.Reader) (*Lock, error) {
	const advice = "restore it, or delete it and run `hyperpack lock`"
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxSize), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, err
	}
	var l Lock
	// A newer format may fail to decode, and its number is the better explanation.
	err = json.Unmarshal(data, &l)
	if l.Format > Format {
		return nil, fmt.Errorf("it has format %d, and this hyperpack reads up to %d; use a newer hyperpack", l.Format, Format)
	} else if err != nil {
		return nil, fmt.Errorf("not valid JSON of at most %d MiB: %w; %s", maxSize>>20, err, advice)
	}
	if err := l.validate(); err != nil {
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	return &l, nil
}

func (l *Lock) validate() error {
	if l.Format < 1 || l.Date.Unix() < 0 {
		return errors.New("it has no format number or no date")
	}
	for _, pin := range l.Images {
		if err := errors.Join(pin.Digest.Validate(), pin.ID.Validate()); err != nil {
			return fmt.Errorf("image %s: %w", pin.Source, err)
		}
	}
	for _, pin := range l.Charts {
		if err := pin.Validate(); err != nil {
			return err
		}
	}
	if l.Go != nil {
		if err := l.Go.Validate(); err != nil {
			return err
		}
	}
	if l.Runtime != nil {
		if err := l.Runtime.validate(); err != nil {
			return err
		}
	}
	if l.Debian != nil {
		return l.Debian.Validate()
	}
	return nil
}

// Write replaces the file at path in one step.
func (l *Lock) Write(path string) error {
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

// Image returns the pin of a source for an architecture.
func (l *Lock) Image(source spec.Source, arch string) (imagesource.Pin, bool) {
	at := slices.IndexFunc(l.Images, func(pin imagesource.Pin) bool { return pin.Source == source && pin.Arch == arch })
	if at < 0 {
		return imagesource.Pin{}, false
	}
	return l.Images[at], true
}
