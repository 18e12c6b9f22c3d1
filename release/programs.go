package release

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/compile"
)

// gatherPrograms resolves the lock, and compiles or loads each platform's programs.
func (b *build) gatherPrograms(targets []target) error {
	gather := b.compile
	if len(b.options.Prebuilt) > 0 {
		gather = b.loadPrebuilt
	}
	if err := gather(imagesOf(targets)); err != nil {
		return err
	}
	info := b.platforms[0].programs.Info
	b.header.Etcd, b.header.Kubeadm, b.header.Changes = info.Etcd, info.Kubeadm, b.withFixes(info.Changes)
	for _, p := range b.platforms {
		for name, content := range p.programs.Files {
			p.programs.Files[name] = b.interruptible(content)
		}
	}
	return cmp.Or(b.checkFlags(), b.checkKubeEnv(), b.warnOfAddonImages())
}

// gatherBases resolves the lock, and fetches and checks what the images stand on.
func (b *build) gatherBases(images imageSet, withGo bool) error {
	if err := b.resolveLock(b.ctx, false, withGo); err != nil {
		return err
	}
	b.header.Created, b.header.Charts = b.timestamp(b.lock.Date), b.describeCharts()
	for _, p := range b.platforms {
		if err := p.checkBases(images); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) compile(images imageSet) error {
	// A fault in a base must not wait behind a compile that takes minutes.
	if err := b.gatherBases(images, true); err != nil {
		return err
	}
	b.compiler.WarnOfOldToolchain(b.ctx, b.lock.Go)
	for _, p := range b.platforms {
		var err error
		// Upstream's date, where the rest has the lock's, keeps the binary the same when only the base changes.
		p.programs, err = b.compiler.Build(b.ctx, b.toolID, compile.Request{
			Lock: b.lock.Go, Version: b.spec.Version(), Components: b.spec.Components, Changes: b.spec.Changes, Arch: p.arch,
			BuildDate: b.timestamp(b.lock.Go.Released),
		})
		if err != nil {
			return err
		}
		if err := p.compileRuntime(); err != nil {
			return err
		}
	}
	return nil
}

// adoptPrebuilt gives a spec that lists no components those of the first prebuilt folder. Loading
// that folder later reports whatever is wrong with it.
func (b *build) adoptPrebuilt() error {
	for _, bin := range b.options.Prebuilt {
		for _, arch := range b.spec.Archs {
			file, err := fstree.FromFile(filepath.Join(bin, "linux", arch, compile.InfoFile))
			if err != nil {
				continue
			}
			if info, err := compile.ReadInfo(file); err == nil && len(info.Components) > 0 {
				b.prebuiltTags = info.Kubeadm
				return b.spec.Adopt(info.Components)
			}
		}
	}
	return nil
}

// loadPrebuilt hashes the programs, which takes one core, while the others work on the bases.
func (b *build) loadPrebuilt(images imageSet) error {
	var bases errgroup.Group
	bases.Go(func() error { return b.gatherBases(images, false) })
	for _, p := range b.platforms {
		if err := p.loadPrograms(); err != nil {
			b.cancel(err)
			return cmp.Or(err, bases.Wait())
		}
	}
	return bases.Wait()
}

func (p *platform) loadPrograms() (err error) {
	for _, bin := range p.options.Prebuilt {
		dir := filepath.Join(bin, "linux", p.arch)
		if _, err := os.Stat(dir); err != nil {
			continue
		}
		if p.programs, err = compile.LoadPrebuilt(p.cache, dir, p.arch); err != nil {
			return fmt.Errorf("--prebuilt: %w", err)
		}
		if have := p.programs.Version; have != p.spec.Version() {
			return fmt.Errorf("--prebuilt: %s holds %s, but the spec asks for %s; "+
				"make kubernetes and suffix match, or compile without --prebuilt", dir, have, p.spec.Version())
		}
		if have := p.programs.Components; !slices.Equal(have, p.spec.ComponentNames()) {
			return fmt.Errorf("--prebuilt: %s holds the components %v, but the spec asks for %v; "+
				"make components match, or compile without --prebuilt", dir, have, p.spec.ComponentNames())
		}
		if difference := p.spec.Changes.Differs(p.programs.Changes); difference != "" {
			return fmt.Errorf("--prebuilt: %s was compiled from other source: %s; "+
				"make them match, or compile without --prebuilt", dir, difference)
		}
		return p.loadRuntime(bin)
	}
	return fmt.Errorf("--prebuilt: there is no linux/%s in %v; name the bin folder of a release for that platform",
		p.arch, p.options.Prebuilt)
}

// interruptible makes reading a big file stop when the build is cancelled.
func (b *build) interruptible(content fstree.Content) fstree.Content {
	open := content.Open
	content.Open = func() (io.ReadCloser, error) {
		r, err := open()
		return interruptibleReader{r, b}, err
	}
	return content
}

type interruptibleReader struct {
	io.ReadCloser
	build *build
}

func (r interruptibleReader) Read(p []byte) (int, error) {
	if err := r.build.ctx.Err(); err != nil {
		return 0, err
	}
	return r.ReadCloser.Read(p)
}
