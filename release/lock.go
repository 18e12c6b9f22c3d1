package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"reflect"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/imagesource"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
)

// project is a spec, its lock, and the ways to reach what they name.
type project struct {
	Inputs
	spec     *spec.Spec
	lock     *lock.Lock
	cache    *cache.Cache
	debian   *debian.Client
	outside  *imagesource.Fetcher
	compiler *compile.Compiler
	// repin accepts a patch or folder that was edited since the lock pinned it.
	repin bool
	// charts is filled in when the lock is resolved.
	charts []*charts.Packed
	// prebuiltTags are those of the prebuilt programs, for which the lock may have no Go.
	prebuiltTags releaseinfo.KubeadmTags
}

func openProject(ctx context.Context, inputs Inputs, update bool) (*project, error) {
	if inputs.Progress == nil {
		inputs.Progress = progress.Silent{}
	}
	p := &project{Inputs: inputs}
	var err error
	if p.spec, p.lock, err = lock.WithSpec(inputs.SpecFile, update); err != nil {
		return nil, err
	}
	if p.cache, err = cache.Open(inputs.CacheDir); err != nil {
		return nil, err
	}
	p.debian = &debian.Client{
		CacheDir: p.cache.DebianDir(), Mirror: p.Mirror, AptSources: p.AptSources, Snapshot: p.Snapshot,
		Offline: p.Offline, Now: p.Now, Progress: p.Progress,
	}
	p.outside = &imagesource.Fetcher{
		Spec: p.spec, Cache: p.cache, Remote: append(slices.Clip(p.Remote), remote.WithContext(ctx)),
		Offline: p.Offline, Progress: p.Progress,
	}
	p.compiler = &compile.Compiler{Cache: p.cache, Sources: hyperpack.Sources, Environ: p.Environ, Offline: p.Offline, Progress: p.Progress}
	p.compiler.WarnOfEnvironment(p.spec.Archs, p.spec.Changes)
	for _, file := range p.spec.Changes.Unlisted {
		p.Progress.Notef("Patch %s is left out, since its folder's series does not list it.", file)
	}
	return p, nil
}

func (p *project) lockPath() string { return lock.Path(p.spec) }

// Lock writes the spec's lock and returns what changed in it. Pins that still answer the spec are
// kept, unless update is set.
func Lock(ctx context.Context, inputs Inputs, update bool) (_ []Change, err error) {
	p, err := openProject(ctx, inputs, update)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.cache.Close()) }()
	_, noGo := exec.LookPath("go")
	if noGo != nil {
		p.Progress.Notef("There is no go command, so the pins of Go's toolchain and modules are left as they are.")
	}
	old := p.lock
	p.repin = true
	if err := p.resolveLock(ctx, update, noGo == nil); err != nil {
		return nil, err
	}
	p.compiler.WarnOfOldToolchain(ctx, p.lock.Go)
	return lock.Changes(old, p.lock), nil
}

// resolveLock resolves what the lock lacks for the spec, and writes it if that was anything.
func (p *project) resolveLock(ctx context.Context, update, withGo bool) (err error) {
	next := *p.lock
	next.Format = lock.Format
	keepGo := !update && next.Go != nil && next.Go.Kubernetes == p.spec.Kubernetes
	resolveGo := withGo && (!keepGo || !next.Go.Answers(p.spec.Changes))
	// The quick refusals come before the long download of Go modules.
	if resolveGo && keepGo {
		if edited := p.spec.Changes.EditedSince(next.Go.Changes); edited != "" && !p.repin {
			return fmt.Errorf("%s has changed since %s pinned it; if that is meant, run `hyperpack lock`", edited, p.lockPath())
		}
	} else if resolveGo {
		if err := p.compiler.CheckExists(ctx, p.spec.Kubernetes); err != nil {
			return err
		}
	}
	if err := p.packCharts(ctx, &next, update); err != nil {
		return err
	}
	if err := p.resolveDebian(ctx, &next, update); err != nil {
		return err
	}
	if next.Images, err = p.resolveImages(update); err != nil {
		return err
	}
	if next.Runtime, err = p.resolveRuntime(ctx, update, withGo); err != nil {
		return err
	}
	if resolveGo {
		if next.Go, err = p.compiler.Resolve(ctx, p.spec.Kubernetes, p.spec.Changes); err != nil {
			return err
		}
	}
	if resolveGo && keepGo {
		if err := next.Go.Keep(p.lock.Go); err != nil {
			return err
		}
	}
	if err := p.carryChartImages(ctx, &next, update); err != nil {
		return err
	}
	if next.Date.IsZero() {
		next.Date = p.Now.UTC().Truncate(time.Second)
	}
	if reflect.DeepEqual(&next, p.lock) {
		return nil
	}
	if err := next.Write(p.lockPath()); err != nil {
		return fmt.Errorf("cannot write the lock beside the spec: %w", err)
	}
	p.lock = &next
	p.Progress.Notef("Wrote %s. Keep it to build the same bytes again.", p.lockPath())
	return nil
}

func (p *project) resolveDebian(ctx context.Context, next *lock.Lock, update bool) error {
	if !slices.ContainsFunc(p.spec.Images(), p.spec.OnDebian) {
		next.Debian = nil
		return nil
	}
	request := baseimage.Request(p.spec.Base.Suite, p.spec.Base.Packages, p.spec.Base.Keyring, p.spec.Archs)
	resolved, err := p.pinPackages(ctx, next.Debian, request, update)
	// The date is in every file, so it moves only when a package does.
	if err == nil && resolved != next.Debian {
		next.Debian, next.Date = resolved, resolved.Date.UTC()
	}
	return err
}

// pinPackages returns the answer to a request, which is old itself unless a package differs.
func (p *project) pinPackages(ctx context.Context, old *debian.Lock, request debian.Request, update bool) (*debian.Lock, error) {
	answers := false
	if old != nil {
		outdated := old.Satisfies(request)
		if answers = outdated == nil; answers && !update {
			return old, nil
		} else if !answers {
			p.Progress.Notef("Resolving the Debian packages again: %v.", outdated)
		}
		if old.Suite == request.Suite {
			request.NotBefore = old.Date
		}
	}
	resolved, err := p.debian.Resolve(ctx, request)
	if err == nil && answers && reflect.DeepEqual(old.Packages, resolved.Packages) {
		return old, nil
	}
	return resolved, err
}

func (p *project) resolveImages(update bool) ([]imagesource.Pin, error) {
	sources := slices.Collect(maps.Values(p.spec.Bases))
	for _, extra := range p.spec.ExtraImages {
		sources = append(sources, extra.From)
	}
	slices.Sort(sources)
	var pins []imagesource.Pin
	for _, source := range slices.DeleteFunc(slices.Compact(sources), func(s spec.Source) bool { return s == spec.Scratch }) {
		for _, arch := range p.spec.Archs {
			pin, pinned := p.lock.Image(source, arch)
			if update || !pinned {
				var err error
				if pin, err = p.outside.Pin(source, arch); err != nil {
					return nil, err
				}
			} else if err := p.outside.CheckLocal(pin); err != nil {
				return nil, err
			}
			pins = append(pins, pin)
		}
	}
	return pins, nil
}
