// Package images gets image archives into a container runtime, and keeps them there.
package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/machine"
)

// store is one runtime's images.
type store interface {
	ping(ctx context.Context) error
	// missing returns the tags under which the store does not hold the whole of the right image.
	missing(ctx context.Context, images []releaseinfo.Image) ([]string, error)
	load(ctx context.Context, plainTar io.Reader, images []releaseinfo.Image) error
	// pin keeps the archive's images from garbage collection.
	pin(ctx context.Context, archive Archive) error
	// retire unpins the tags that a release pinned, but for those to keep, and returns them.
	retire(ctx context.Context, keep []string) ([]string, error)
}

// Options bound the loader's patience. A zero field has its default.
type Options struct {
	// Wait is how long the runtime may take to answer.
	Wait time.Duration
	// Timeout is the deadline for one archive. By default it grows with the archive's size.
	Timeout  time.Duration
	Attempts int
	// NoRestart leaves a hung runtime alone.
	NoRestart bool
}

// The defaults of Options.
const (
	DefaultWait     = 20 * time.Second
	DefaultAttempts = 4
	baseTimeout     = time.Minute
	// slowestRate, in bytes a second, is far below any disk's.
	slowestRate = 2 << 20
)

// Loader loads images into one runtime.
type Loader struct {
	Options
	runtime cri.Runtime
	store   store
	m       *machine.Machine
}

// NewLoader returns a loader, if the runtime's client program is installed.
func NewLoader(m *machine.Machine, runtime cri.Runtime) (*Loader, error) {
	loader := &Loader{runtime: runtime, m: m}
	var client string
	switch runtime.Name {
	case cri.Docker:
		client, loader.store = "docker", engine{m, "docker"}
	case cri.CRIO:
		client, loader.store = "podman", crioStore{engine{m, "podman"}}
	default:
		client, loader.store = "ctr", containerd{m, runtime}
	}
	if !m.Programs.Has(client) {
		return nil, fmt.Errorf("images reach %s through %s, which is not on PATH; install it, or choose another --runtime", runtime.Name, client)
	}
	return loader, nil
}

// Result says what became of an archive.
type Result struct {
	Archive string `json:"archive"`
	// Imported is false if the runtime already held every image.
	Imported bool     `json:"imported"`
	Tags     []string `json:"tags"`
}

// errHung marks the failures that a restart of the runtime may cure.
var errHung = errors.New("does not answer")

// Load imports the archives of which the runtime lacks anything, and pins and confirms every image.
func (l *Loader) Load(ctx context.Context, archives []Archive) ([]Result, error) {
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	var results []Result
	for _, archive := range archives {
		result := Result{Archive: archive.Name, Tags: tagsOf(archive.Images)}
		if err := l.retry(ctx, func() error { return l.attempt(ctx, archive, &result) }); err != nil {
			return results, fmt.Errorf("loading %s: %w", archive.Name, err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (l *Loader) retry(ctx context.Context, attempt func() error) error {
	for number := 1; ; number++ {
		err := attempt()
		if err == nil || machine.IsPermanent(err) || ctx.Err() != nil {
			return err
		}
		if number >= cmp.Or(l.Attempts, DefaultAttempts) {
			return fmt.Errorf("%w (tried %d times); see `journalctl -u %s`", err, number, l.runtime.Name)
		}
		if errors.Is(err, errHung) && !l.NoRestart {
			l.m.Notef("%v; restarting it", err)
			if err := l.m.RestartHung(ctx, l.runtime.Unit()); err != nil {
				l.m.Notef("%v", err)
			}
		} else {
			l.m.Notef("%v; trying again", err)
		}
		if err := l.m.Clock.Sleep(ctx, time.Duration(number)*time.Second); err != nil {
			return err
		}
	}
}

func (l *Loader) await(ctx context.Context) error {
	if err := l.m.Poll(ctx, cmp.Or(l.Wait, DefaultWait), l.store.ping); err != nil {
		return fmt.Errorf("%s %w: %w", l.runtime.Name, errHung, err)
	}
	return nil
}

func (l *Loader) attempt(ctx context.Context, archive Archive, result *Result) error {
	if err := l.await(ctx); err != nil {
		return err
	}
	timeout := cmp.Or(l.Timeout, baseTimeout+time.Duration(archive.size()/slowestRate)*time.Second)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := l.ensure(ctx, archive, result)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s %w: the import took over %s", l.runtime.Name, errHung, timeout)
	}
	return err
}

func (l *Loader) ensure(ctx context.Context, archive Archive, result *Result) error {
	missing, err := l.store.missing(ctx, archive.Images)
	if err != nil {
		return err
	}
	if len(missing) == 0 {
		return l.store.pin(ctx, archive)
	}
	l.m.Notef("importing %s into %s", archive.Name, l.runtime.Name)
	if err := archive.read(func(r io.Reader) error { return l.store.load(ctx, r, archive.Images) }); err != nil {
		return err
	}
	result.Imported = true
	if err := l.store.pin(ctx, archive); err != nil {
		return err
	}
	// containerd tells its CRI side of an import a moment after the import has returned.
	return l.m.Poll(ctx, cmp.Or(l.Wait, DefaultWait), func(ctx context.Context) error {
		missing, err := l.store.missing(ctx, archive.Images)
		if err == nil && len(missing) > 0 {
			return fmt.Errorf("after the import, %s still lacks %s", l.runtime.Name, strings.Join(missing, ", "))
		}
		return err
	})
}

// Missing returns the archives' tags that the runtime lacks. It changes nothing.
func (l *Loader) Missing(ctx context.Context, archives []Archive) ([]string, error) {
	return l.store.missing(ctx, imagesOf(archives))
}

// Retire unpins what earlier releases loaded and these archives do not hold, so that the kubelet
// may collect it. Images from the operator's own archives stay pinned.
func (l *Loader) Retire(ctx context.Context, current []Archive) error {
	ctx, cancel := context.WithTimeout(ctx, baseTimeout)
	defer cancel()
	retired, err := l.store.retire(ctx, tagsOf(imagesOf(current)))
	if len(retired) > 0 {
		l.m.Notef("unpinned %d retired image names", len(retired))
	}
	return err
}

func imagesOf(archives []Archive) (images []releaseinfo.Image) {
	for _, archive := range archives {
		images = append(images, archive.Images...)
	}
	return images
}
