package release

import (
	"io"
	"path"
	"slices"
	"sync"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
)

// platform is the part of a build for one architecture.
type platform struct {
	*build
	arch     string
	programs *compile.Programs
	// containerd, and what runtime returns, are nil unless the spec carries the runtime.
	containerd *compile.Runtime
	runtime    func() (*packedRuntime, error)
	// debianTree is assembled at most once, and reads from a scratch file until debianFiles is closed.
	debianTree  func() (*fstree.Tree, error)
	debianFiles io.Closer
	// payload is the tree that the bundle and the OS forms install.
	payload func() (*fstree.Tree, error)
}

func newPlatform(b *build, arch string) *platform {
	p := &platform{build: b, arch: arch}
	p.debianTree, p.payload = sync.OnceValues(p.assembleDebian), sync.OnceValues(p.assemblePayload)
	p.runtime = sync.OnceValues(p.packRuntime)
	return p
}

func (p *platform) close() error {
	if p.debianFiles == nil {
		return nil
	}
	return p.debianFiles.Close()
}

func (p *platform) assembleDebian() (tree *fstree.Tree, err error) {
	debs, err := p.debian.Download(p.ctx, p.lock.Debian, p.arch)
	if err != nil {
		return nil, err
	}
	tree, p.debianFiles, err = baseimage.Assemble(p.ctx, debs, p.cache.Scratch())
	return tree, err
}

// debianKey stands for the files of debian-iptables that come from Debian.
func (p *platform) debianKey() any {
	return []any{baseimage.Recipe, p.lock.Debian.Suite, p.lock.Debian.Packages[p.arch]}
}

// passed is the cached outcome of a check.
type passed struct{}

func (passed) Blobs() []cache.Sum { return nil }

// checkBases fetches and checks all that these images take from outside.
func (p *platform) checkBases(images imageSet) error {
	names := slices.DeleteFunc(p.spec.Images(), func(name string) bool { return !images.has(name) })
	for _, name := range names {
		if _, err := p.otherBase(name); err != nil {
			return err
		}
	}
	if images.all {
		if _, err := p.extraImages(); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(names, p.spec.OnDebian) {
		return nil
	}
	_, err := cache.Step(p.cache, []any{"base checked", p.toolID, p.debianKey()}, func() (passed, error) {
		_, err := p.debianTree()
		return passed{}, err
	})
	return err
}

func (p *platform) debianLayer() layerSource {
	wrapper := p.programs.Files[compile.IptablesWrapper]
	return layerSource{key: []any{p.debianKey(), wrapper.SHA256}, tree: func() (*fstree.Tree, error) {
		tree, err := p.debianTree()
		if err != nil {
			return nil, err
		}
		return fstree.New(append(tree.Entries(), fstree.File(baseimage.WrapperPath, 0o755, wrapper))...)
	}}
}

// imageBinDir is where kubeadm's manifests look for the components.
const imageBinDir = "usr/local/bin"

// binaryLayer is the same for every image, so each can run every component.
func (p *platform) binaryLayer() (layerSource, error) {
	binary := path.Join(imageBinDir, compile.Hyperkube)
	entries := append(p.companions(), fstree.File(binary, 0o755, p.binary()), fstree.Symlink(compile.Hyperkube, binary))
	for _, c := range p.spec.Components {
		if c.Separate {
			continue
		}
		for _, name := range c.Names() {
			entries = append(entries, fstree.Symlink(path.Join(imageBinDir, name), compile.Hyperkube))
			// Old manifests look in /, where a program's name might be a folder of the base.
			if c.IsCore() {
				entries = append(entries, fstree.Symlink(name, binary))
			}
		}
	}
	return p.layerOf(entries...)
}

// separateLayer holds a separate program, and no hyperkube.
func (p *platform) separateLayer(name string) (layerSource, error) {
	return p.layerOf(append(p.companions(), fstree.File(path.Join(imageBinDir, name), 0o755, p.programs.Files[name]))...)
}

// companions are the files that come with the program in every image but pause.
func (p *platform) companions() []fstree.Entry {
	return []fstree.Entry{
		fstree.File(compile.GoRunner, 0o755, p.programs.Files[compile.GoRunner]),
		fstree.File("usr/share/doc/hyperkube/"+compile.LicensesFile, 0o644, p.programs.Files[compile.LicensesFile]),
	}
}

func (p *platform) layerOf(entries ...fstree.Entry) (layerSource, error) {
	key, err := fstree.Fingerprint(entries, p.header.Created)
	return layerSource{key: key, tree: func() (*fstree.Tree, error) { return fstree.New(entries...) }}, err
}

func (p *platform) binary() fstree.Content { return p.programs.Files[compile.Hyperkube] }

func describePackage(deb debian.Package) releaseinfo.Package {
	return releaseinfo.Package{Name: deb.Name, Version: deb.Version, Arch: deb.Arch, SHA256: deb.SHA256}
}

// describe returns this platform's part of the index, with the chosen images.
func (p *platform) describe(images imageSet) (releaseinfo.Platform, error) {
	described := releaseinfo.Platform{Arch: p.arch, BinarySHA256: p.binary().SHA256, Modules: p.programs.Modules}
	if packed, err := p.runtime(); err != nil {
		return described, err
	} else if packed != nil {
		described.Runtime = &packed.Described
	}
	names := slices.DeleteFunc(p.spec.Images(), func(name string) bool { return !images.has(name) })
	for _, name := range names {
		img, err := p.image(name, inArchives)
		if err != nil {
			return described, err
		}
		described.Images = append(described.Images, describeImage(name, img))
	}
	if slices.ContainsFunc(names, p.spec.OnDebian) {
		for _, deb := range p.lock.Debian.Packages[p.arch] {
			described.Packages = append(described.Packages, describePackage(deb))
		}
	}
	if !images.all {
		return described, nil
	}
	extras, err := p.extraImages()
	for i, img := range extras {
		extra, err := p.describeExtra(p.spec.ExtraImages[i], img)
		if err != nil {
			return described, err
		}
		if p.shipsProduct() {
			extra.SharedLayers = sharedLayers(img, extras[:i])
		}
		described.ExtraImages = append(described.ExtraImages, extra)
	}
	return described, err
}
