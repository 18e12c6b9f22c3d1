package release

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/outdir"
	"hyperpack/internal/pack/spec"
)

// build is one run of Build.
type build struct {
	*project
	options Options
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// toolID identifies this hyperpack. It is in every cache key, since another may write other bytes.
	toolID    string
	signKey   *ecdsa.PrivateKey
	out       *outdir.Folder
	platforms []*platform
	// header is the release's index without its platforms and files.
	header releaseinfo.Release
}

// Build makes or updates a release folder. If it fails, the folder is as it was.
func Build(ctx context.Context, options Options) (_ *Summary, err error) {
	b := &build{options: options}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	defer b.cancel(nil)
	if b.project, err = openProject(b.ctx, options.Inputs, false); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.cache.Close()) }()
	if err := b.adoptPrebuilt(); err != nil {
		return nil, err
	}
	targets, err := b.selectTargets()
	if err != nil {
		return nil, err
	}
	if err := b.prepare(); err != nil {
		return nil, err
	}
	if b.out, err = outdir.Open(ctx, options.OutDir, b.cache, b.Progress); err != nil {
		return nil, err
	}
	defer func() {
		for _, p := range b.platforms {
			err = errors.Join(err, p.close())
		}
		err = errors.Join(err, b.out.Close())
	}()
	if err := b.checkKeepsPlatforms(); err != nil {
		return nil, err
	}
	if err := b.gatherPrograms(targets); err != nil {
		return nil, err
	}
	earlier := b.previousTargets(targets)
	if err := b.runTargets(slices.Concat(targets, earlier)); err != nil {
		return nil, err
	}
	return b.finish(append(targets, b.keepCurrent(earlier)...))
}

// prepare does the checks that cost nothing, before anything slow starts.
func (b *build) prepare() (err error) {
	if b.options.OutDir == "" {
		return UsageError{errors.New("the release folder's name is empty; name one with -o")}
	}
	for _, bin := range b.options.Prebuilt {
		if _, err := os.Stat(filepath.Join(bin, "linux")); err != nil {
			return fmt.Errorf("--prebuilt: %s is not the bin folder of a release: %w", bin, err)
		}
	}
	if b.options.SignKey != "" {
		if b.signKey, err = checksums.ReadPrivateKey(b.options.SignKey); err != nil {
			return fmt.Errorf("--sign-key: %w", err)
		}
	}
	archs, err := b.chosenArchs()
	if err != nil {
		return err
	}
	for _, arch := range archs {
		b.platforms = append(b.platforms, newPlatform(b, arch))
	}
	s := b.spec
	b.header = releaseinfo.Release{
		Format: releaseinfo.Format, Version: s.Version(), Kubernetes: s.Kubernetes, Revision: s.Revision, Tag: s.Tag(),
		Registry: s.Registry, Components: s.ComponentNames(), Table: s.Components,
		Args: s.Args, LogFiles: s.LogFiles, Addons: s.Addons, OldestContainerd: s.Minor().Containerd,
	}
	if err := b.readProduct(); err != nil {
		return err
	}
	if err := b.checkFlagsEarly(); err != nil {
		return err
	}
	b.toolID, err = toolID()
	return err
}

func (b *build) chosenArchs() ([]string, error) {
	var archs []string
	for _, platform := range b.options.Platforms {
		arch, err := spec.ParsePlatform(platform)
		if err != nil {
			return nil, UsageError{err}
		}
		if !slices.Contains(b.spec.Archs, arch) {
			return nil, fmt.Errorf("%s is not among the spec's platforms; add it there", platform)
		}
		archs = append(archs, arch)
	}
	if len(archs) == 0 {
		return b.spec.Archs, nil
	}
	slices.Sort(archs)
	return slices.Compact(archs), nil
}

func toolID() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := xxhash.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum64()), err
}

// timestamp returns the epoch if one was given, and otherwise the time from the lock.
func (b *build) timestamp(locked time.Time) time.Time {
	if b.options.Epoch.IsZero() {
		return locked.UTC()
	}
	return b.options.Epoch.UTC()
}

// runTargets builds one platform at a time, which keeps memory flat, and then what spans them all.
func (b *build) runTargets(targets []target) (err error) {
	step := b.Progress.Start("package "+b.header.Tag, int64(len(targets)*len(b.platforms)))
	defer func() { step.End(err) }()
	for _, p := range b.platforms {
		var jobs []func() error
		for _, t := range targets {
			jobs = append(jobs, func() error {
				defer step.Advance(1)
				if t.perPlatform == nil {
					return nil
				}
				return t.perPlatform(p, b.sink(t))
			})
		}
		if err := b.together(jobs...); err != nil {
			return err
		}
	}
	for _, t := range targets {
		if t.whole != nil {
			if err := t.whole(b, b.sink(t)); err != nil {
				return err
			}
		}
	}
	return context.Cause(b.ctx)
}

// together runs jobs at once. The first failure stops the whole build, and is the one returned.
func (b *build) together(jobs ...func() error) error {
	var group errgroup.Group
	for _, job := range jobs {
		group.Go(func() error {
			err := job()
			if err != nil {
				b.cancel(err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return context.Cause(b.ctx)
	}
	return nil
}
