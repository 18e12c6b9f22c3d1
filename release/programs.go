package release

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"hyperpack/internal/compile"
	"hyperpack/internal/fstree"
)

// gatherPrograms settles the lock, and compiles or loads each platform's programs.
func (b *build) gatherPrograms(targets []target) error {
	compiling := len(b.options.Prebuilt) == 0
	if !compiling {
		for _, p := range b.platforms {
			if err := p.loadPrebuilt(); err != nil {
				return err
			}
		}
	}
	if err := b.settleLock(b.ctx, false, compiling); err != nil {
		return err
	}
	b.header.Created = b.timestamp(b.lock.Date)
	if compiling {
		if err := b.compile(imagesOf(targets)); err != nil {
			return err
		}
	}
	info := b.platforms[0].programs.Info
	b.header.Etcd, b.header.Kubeadm = info.Etcd, info.Kubeadm
	for _, p := range b.platforms {
		for name, content := range p.programs.Files {
			p.programs.Files[name] = b.interruptible(content)
		}
	}
	return b.checkFlags()
}

func (b *build) compile(images imageSet) error {
	// A fault in a base must not wait behind a compile that takes minutes.
	for _, p := range b.platforms {
		if err := p.checkBases(images); err != nil {
			return err
		}
	}
	for _, p := range b.platforms {
		var err error
		// Upstream's date, where the rest has the lock's, keeps the binary the same when only the base changes.
		p.programs, err = b.compiler.Build(b.ctx, b.toolID, compile.Request{
			Lock: b.lock.Go, Version: b.spec.Version(), Components: b.spec.Components, Arch: p.arch,
			BuildDate: b.timestamp(b.lock.Go.Released),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *platform) loadPrebuilt() (err error) {
	for _, bin := range p.options.Prebuilt {
		dir := filepath.Join(bin, "linux", p.arch)
		if _, err := os.Stat(dir); err != nil {
			continue
		}
		if p.programs, err = compile.LoadPrebuilt(p.cache, dir, p.arch); err != nil {
			return fmt.Errorf("--prebuilt: %w", err)
		}
		if have := p.programs.Version; have != p.spec.Version() {
			return fmt.Errorf("--prebuilt: %s holds %s, but the spec asks for %s; make kubernetes and suffix match, or compile without --prebuilt", dir, have, p.spec.Version())
		}
		if have := p.programs.Components; !slices.Equal(have, p.spec.ComponentNames()) {
			return fmt.Errorf("--prebuilt: %s holds the components %v, but the spec asks for %v; make components match, or compile without --prebuilt", dir, have, p.spec.ComponentNames())
		}
		return nil
	}
	return fmt.Errorf("--prebuilt: there is no linux/%s in %v; name the bin folder of a release for that platform", p.arch, p.options.Prebuilt)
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
