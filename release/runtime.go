package release

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/licenses"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/runtimetree"
	"hyperpack/internal/pack/sbom"
)

// resolveRuntime returns the lock's part for the bundled runtime, and nil for a spec without one.
func (p *project) resolveRuntime(ctx context.Context, update, withGo bool) (_ *lock.Runtime, err error) {
	if !p.spec.Runtime.Bundled {
		return nil, nil
	}
	next := *cmp.Or(p.lock.Runtime, &lock.Runtime{})
	request := runtimetree.Request(p.spec.Base.Suite, p.spec.Base.Keyring, p.spec.Archs)
	if next.Debian, err = p.pinPackages(ctx, runtimetree.WithoutRunc(next.Debian), request, update); err != nil {
		return nil, fmt.Errorf("runtime: %w", err)
	}
	if next.Runc, err = p.pinRunc(ctx, update); err != nil {
		return nil, fmt.Errorf("runtime: runc comes from Debian %s: %w", runtimetree.RuncSuite, err)
	}
	if version, pinned := next.Containerd.Wanted(p.spec.Runtime.Containerd, update); withGo && !pinned {
		next.Containerd, err = p.compiler.ResolveRuntime(ctx, version)
	}
	return &next, err
}

// pinRunc never keeps a runc that upstream has dropped, even without update.
func (p *project) pinRunc(ctx context.Context, update bool) (*debian.Lock, error) {
	var old *debian.Lock
	if locked := p.lock.Runtime; locked != nil {
		old = locked.Runc
		if err := runtimetree.CheckRunc(cmp.Or(old, locked.Debian)); err != nil {
			p.Progress.Notef("Resolving runc again: the lock's %v.", err)
			update = true
		}
	}
	pins, err := p.pinPackages(ctx, old, runtimetree.RuncRequest(p.spec.Base.Keyring, p.spec.Archs), update)
	if err != nil {
		return nil, err
	}
	if err := runtimetree.CheckRunc(pins); err != nil {
		return nil, fmt.Errorf("its %w; choose a current mirror with --mirror or HYPERPACK_MIRROR", err)
	}
	return pins, nil
}

func (p *platform) compileRuntime() (err error) {
	if p.spec.Runtime.Bundled {
		p.containerd, err = p.compiler.BuildRuntime(p.ctx, p.toolID, compile.RuntimeRequest{
			Lock: p.lock.Runtime.Containerd, Toolchain: p.lock.Go.Toolchain, Arch: p.arch, FIPS: p.spec.Changes.FIPS,
		})
	}
	return err
}

// loadRuntime takes the runtime from the bin folder that this platform's hyperkube came from.
func (p *platform) loadRuntime(bin string) (err error) {
	if !p.spec.Runtime.Bundled {
		return nil
	}
	dir := filepath.Join(bin, strings.TrimPrefix(artefact.RuntimeDir(p.arch), "bin/"))
	if p.containerd, err = compile.LoadPrebuiltRuntime(p.cache, dir, p.arch); err != nil {
		return fmt.Errorf("--prebuilt: %w", err)
	}
	if have, want := p.containerd.Version, p.spec.Runtime.Containerd; want != "" && have != want {
		return fmt.Errorf("--prebuilt: %s holds containerd %s, but the spec asks for %s; make runtime match, or compile without --prebuilt",
			dir, have, want)
	}
	return nil
}

// packedRuntime is the bundled runtime's archive, and what is known of it.
type packedRuntime struct {
	Archive   cache.Sum
	Described releaseinfo.Runtime
	Programs  []sbom.Program
	Packages  []debian.Package
	// PackageTerms is by the name of a package.
	PackageTerms map[string]licenses.Terms
}

func (r packedRuntime) Blobs() []cache.Sum { return []cache.Sum{r.Archive} }

// packRuntime returns nil for a spec that carries none.
func (p *platform) packRuntime() (*packedRuntime, error) {
	if p.containerd == nil {
		return nil, nil
	}
	sums := map[string]string{}
	for name, content := range p.containerd.Files {
		sums[name] = content.SHA256
	}
	key := []any{"runtime", p.toolID, sums, p.lock.Runtime.Debian.Packages[p.arch], p.lock.Runtime.Runc.Packages[p.arch]}
	packed, err := cache.Step(p.cache, key, p.assembleRuntime)
	return &packed, err
}

// downloadRuntime returns the packages, by name. Of one that both suites have, runc's is the newer.
func (p *platform) downloadRuntime() ([]debian.Deb, error) {
	var debs []debian.Deb
	for _, pins := range []*debian.Lock{p.lock.Runtime.Runc, p.lock.Runtime.Debian} {
		more, err := p.debian.Download(p.ctx, pins, p.arch)
		if err != nil {
			return nil, err
		}
		debs = append(debs, more...)
	}
	slices.SortStableFunc(debs, func(a, b debian.Deb) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(debs, func(a, b debian.Deb) bool { return a.Name == b.Name }), nil
}

func (p *platform) assembleRuntime() (packed packedRuntime, err error) {
	debs, err := p.downloadRuntime()
	if err != nil {
		return packed, err
	}
	root, err := baseimage.Unpack(p.ctx, debs, p.cache.Scratch())
	if err != nil {
		return packed, fmt.Errorf("runtime: %w", err)
	}
	defer root.Close()
	compiled := map[string]fstree.Content{}
	for name, content := range p.containerd.Files {
		compiled[name] = p.interruptible(content)
	}
	layout, err := runtimetree.Assemble(compiled, root)
	if err != nil {
		return packed, err
	}
	if packed.Archive, err = p.cache.Put(func(w io.Writer) error { return bundled.Write(w, layout.Tree) }); err != nil {
		return packed, err
	}
	packed.Described = releaseinfo.Runtime{Containerd: p.containerd.Version, SHA256: packed.Archive.SHA256}
	for _, entry := range layout.Tree.Entries() {
		packed.Described.Size += entry.Content.Size
	}
	for _, deb := range debs {
		if slices.Contains(layout.Packages, deb.Name) {
			packed.addPackage(deb.Package)
		}
	}
	if err := layout.CheckGlibc(packed.Packages); err != nil {
		return packed, err
	}
	for _, name := range compile.RuntimeExecutables {
		packed.addProgram(sbom.Program{
			Name: name, Version: p.containerd.Version,
			SHA256: compiled[name].SHA256, Modules: p.containerd.Modules[name],
		})
	}
	runc, _ := layout.Tree.Lookup(path.Join(bundled.BinDir, bundled.Runc))
	if err := packed.addRunc(runc.Content); err != nil {
		return packed, fmt.Errorf("runtime: Debian's runc: %w", err)
	}
	packed.PackageTerms, err = licenses.NewClassifier().OfPackages(root.Tree, packed.Packages)
	return packed, err
}

func (r *packedRuntime) addPackage(deb debian.Package) {
	r.Packages, r.Described.Packages = append(r.Packages, deb), append(r.Described.Packages, describePackage(deb))
	if deb.Name == runtimetree.RuncPackage {
		r.Described.Runc = deb.Version
	}
}

func (r *packedRuntime) addProgram(program sbom.Program) {
	r.Programs = append(r.Programs, program)
	modules := append(r.Described.Modules, program.Modules...)
	slices.SortFunc(modules, func(a, b releaseinfo.Module) int { return strings.Compare(a.Path, b.Path) })
	r.Described.Modules = slices.Compact(modules)
}

// addRunc lists the Go release that Debian compiled it with, for which scanners have advisories.
func (r *packedRuntime) addRunc(content fstree.Content) (err error) {
	program := sbom.Program{Name: bundled.Runc, Version: r.Described.Runc}
	if program.SHA256, err = content.Digest(); err != nil {
		return err
	}
	program.Modules, err = compile.LinkedModules(bundled.Runc, content)
	r.Programs = append(r.Programs, program)
	return err
}

// runtimeBin returns what a later build's --prebuilt needs of the runtime.
func (p *platform) runtimeBin() (entries []fstree.Entry) {
	if p.containerd == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(p.containerd.Files)) {
		content, mode := p.interruptible(p.containerd.Files[name]), int64(0o644)
		if name != compile.LicensesFile {
			mode = 0o755
		}
		file := path.Join(artefact.RuntimeDir(p.arch), name)
		entries = append(entries, fstree.File(file, mode, content), sumFile(file, content))
	}
	return entries
}

func (p *platform) writeRuntimeSBOM(out sink) error {
	packed, err := p.runtime()
	if packed == nil || err != nil {
		return err
	}
	var modules []string
	for _, module := range packed.Described.Modules {
		modules = append(modules, module.Path)
	}
	on := sbom.Platform{Release: &p.header, Arch: p.arch, PackageTerms: packed.PackageTerms}
	if on.ModuleTerms, err = p.classifyModules(licenses.NewClassifier(), p.containerd.Files[compile.LicensesFile], modules); err != nil {
		return err
	}
	distros := map[string]string{}
	for _, deb := range p.lock.Runtime.Runc.Packages[p.arch] {
		distros[deb.Name] = runtimetree.RuncDistro
	}
	document, err := on.ForRuntime(&packed.Described, packed.Programs, packed.Packages, distros)
	if err != nil {
		return err
	}
	return out.add(fstree.File(sbom.Path(sbom.Runtime, p.arch), 0o644, fstree.Bytes(document)))
}
