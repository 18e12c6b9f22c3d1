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
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// store is one runtime's images.
type store interface {
	ping(ctx context.Context) error
	// missing returns the tags under which the store does not hold the whole of the right image.
	missing(ctx context.Context, images []releaseinfo.Image) ([]string, error)
	load(ctx context.Context, plainTar io.Reader, images []releaseinfo.Image) error
	// pin keeps the archive's images from garbage collection.
	pin(ctx context.Context, archive Archive) error
	pins(ctx context.Context) (pins, error)
	unpin(ctx context.Context, names []string) error
	tag(ctx context.Context, image, name string) error
	// rename gives the images their names if the store has all of them under other names, and reports whether it has.
	rename(ctx context.Context, images []releaseinfo.Image) (bool, error)
	// list returns the ID under each full name, and under the ID itself.
	list(ctx context.Context) (map[string]string, error)
	// remove deletes names or IDs, with their pins.
	remove(ctx context.Context, names []string) error
	// disown turns a release's pins into the operator's.
	disown(ctx context.Context, names []string) error
}

// Options are the loader's timeouts and retries. A zero field has its default.
type Options struct {
	// Wait is how long the runtime may be silent and idle.
	Wait time.Duration
	// Timeout is the deadline for one archive. By default an import may go on while it makes progress.
	Timeout  time.Duration
	Attempts int
	// NoRestart leaves a hung runtime alone.
	NoRestart bool
}

// The defaults of Options.
const (
	DefaultWait     = 20 * time.Second
	DefaultAttempts = 4
)

// Loader loads images into one runtime.
type Loader struct {
	Options
	runtime cri.Runtime
	store   store
	m       *machine.Machine
	// restarted is set once the loader has restarted the runtime. It does so at most once.
	restarted bool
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
	// A bundled runtime comes with its client.
	if !runtime.IsBundled() && !m.Programs.Has(client) {
		return nil, fmt.Errorf("images reach %s through %s, which is not on PATH; "+
			"install it, or choose another --runtime", runtime.Name, client)
	}
	return loader, nil
}

// Result says whether an archive was imported.
type Result struct {
	Archive string `json:"archive"`
	// Imported is false if the runtime already held every image.
	Imported bool     `json:"imported"`
	Tags     []string `json:"tags"`
}

// errHung marks the failures that a restart of the runtime may fix.
var errHung = errors.New("does not answer")

// Load imports the archives of which the runtime lacks anything, and pins and confirms every image.
func (l *Loader) Load(ctx context.Context, archives []Archive) ([]Result, error) {
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	var results []Result
	unrecorded := archives
	for _, archive := range archives {
		result := Result{Archive: archive.Name, Tags: tagsOf(archive.Images)}
		if err := l.retry(ctx, func() error { return l.attempt(ctx, archive, unrecorded, &result) }); err != nil {
			return results, fmt.Errorf("loading %s: %w", archive.Name, err)
		}
		results, unrecorded = append(results, result), nil
	}
	return results, nil
}

// Ready waits until the runtime answers as it would the kubelet, and restarts one that hangs.
func (l *Loader) Ready(ctx context.Context) error {
	return l.retry(ctx, func() error { return l.await(ctx, l.runtime.Ping(l.m)) })
}

func (l *Loader) retry(ctx context.Context, attempt func() error) error {
	for number := 1; ; number++ {
		err := attempt()
		if err == nil || machine.IsPermanent(err) || ctx.Err() != nil {
			return err
		}
		hung := errors.Is(err, errHung) && !l.NoRestart
		if number >= cmp.Or(l.Attempts, DefaultAttempts) || hung && l.restarted {
			return fmt.Errorf("%w (tried %d times); see `journalctl -u %s`", err, number, l.runtime.Service())
		}
		if hung {
			unit := l.runtime.HungUnit(ctx, l.m)
			l.m.Notef("%v; restarting it (%s)", err, unit)
			l.restarted = true
			if err := l.m.RestartHung(ctx, unit); err != nil {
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

func (l *Loader) await(ctx context.Context, ping func(context.Context) error) error {
	switch err := l.runtime.Await(ctx, l.m, cmp.Or(l.Wait, DefaultWait), ping); {
	case err == nil || machine.IsPermanent(err):
		return err
	case l.runtime.Busy(l.m):
		return fmt.Errorf("%s is busy, and not ready yet: %w", l.runtime.Name, err)
	default:
		return fmt.Errorf("%s %w: %w", l.runtime.Name, errHung, err)
	}
}

func (l *Loader) attempt(ctx context.Context, archive Archive, unrecorded []Archive, result *Result) error {
	if err := l.await(ctx, l.store.ping); err != nil {
		return err
	}
	err := l.watch(ctx, func(ctx context.Context, sent *meter) error {
		if err := l.record(ctx, unrecorded); err != nil {
			return err
		}
		return l.ensure(ctx, archive, result, sent)
	})
	if err != nil || !result.Imported {
		return err
	}
	// After a power cut the runtime would still list an image whose files never reached the disk.
	dirs := []string{"/var/lib/containerd", "/var/lib/docker", "/var/lib/containers"}
	if l.runtime.IsBundled() {
		dirs = []string{l.runtime.Store()}
	}
	for _, dir := range dirs {
		if l.m.Exists(dir) {
			err = errors.Join(err, l.m.SyncDisk(dir))
		}
	}
	return err
}

func (l *Loader) ensure(ctx context.Context, archive Archive, result *Result, sent *meter) error {
	missing, err := l.store.missing(ctx, archive.Images)
	if err != nil {
		return err
	}
	if len(missing) == 0 {
		return l.store.pin(ctx, archive)
	}
	// A new revision or tag often has the same images under new names.
	var renamed bool
	if archive.ofRelease {
		renamed, err = l.store.rename(ctx, archive.Images)
	}
	if err == nil && !renamed {
		l.m.Notef("importing %s into %s", archive.Name, l.runtime.Name)
		err = archive.read(func(r io.Reader) error { return l.store.load(ctx, io.TeeReader(r, sent), archive.Images) })
	}
	if err != nil {
		return err
	}
	result.Imported = result.Imported || !renamed
	if err := l.store.pin(ctx, archive); err != nil {
		return err
	}
	// CRI lists an image a moment after its import. Each try has the watch's deadline, since Poll's is too short for a slow machine.
	return l.m.Poll(ctx, cmp.Or(l.Wait, DefaultWait), func(context.Context) error {
		missing, err := l.store.missing(ctx, archive.Images)
		if err == nil && len(missing) > 0 {
			return fmt.Errorf("after the import, %s still lacks %s", l.runtime.Name, strings.Join(missing, ", "))
		}
		return err
	})
}

// Missing returns the archives' tags that the runtime lacks. It changes nothing.
func (l *Loader) Missing(ctx context.Context, archives []Archive) ([]string, error) {
	if len(archives) == 0 {
		return nil, nil
	}
	return l.store.missing(ctx, imagesOf(archives))
}

func imagesOf(archives []Archive) (images []releaseinfo.Image) {
	for _, archive := range archives {
		images = append(images, archive.Images...)
	}
	return images
}
