package release

import (
	"fmt"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

// layering says how the layers that we make are compressed. An image's ID does not depend on it.
type layering struct{ binary, others compression }

var (
	inArchives = layering{gzipped, gzipped}
	allZstd    = layering{zstandard, zstandard}
	// onNodes leaves the binary's layer plain, so that it can be made from the installed file.
	onNodes = layering{uncompressed, gzipped}
)

const imagePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// image returns one of the release's own images.
func (p *platform) image(name string, form layering) (image.Tagged, error) {
	// No entry point, so that `docker run IMAGE /hyperkube proxy` and old manifests work as written.
	config := ocispec.ImageConfig{Env: []string{imagePath}, Cmd: []string{"/" + imageBinDir + "/" + name}, WorkingDir: "/"}
	source, err := p.binaryLayer()
	topForm := form.binary
	if name == releaseinfo.PauseImage {
		config.Cmd, config.Entrypoint, config.User = nil, []string{"/" + compile.Pause}, "65535:65535"
		source, err = p.layerOf(fstree.File(compile.Pause, 0o755, p.programs.Files[compile.Pause]))
		topForm = form.others
	}
	row := p.spec.Row(name)
	if row.Separate {
		source, err = p.separateLayer(name)
		topForm = form.others
	}
	if row.Program && !row.IsCore() {
		// So that a pod's args go to the program.
		config.Cmd, config.Entrypoint = nil, config.Cmd
	}
	if err != nil {
		return image.Tagged{}, err
	}
	var under image.Image
	var top image.Layer
	if err := p.together(
		func() (err error) { under, err = p.base(name, form.others); return err },
		func() (err error) { top, err = p.layer(source, topForm); return err },
	); err != nil {
		return image.Tagged{}, err
	}
	// Docker drops a manifest's annotations and keeps labels.
	config.Labels = p.annotations(name)
	img, err := image.Append(under, image.Addition{
		Layer: top, History: p.history("hyperkube " + p.header.Version), Config: config, Annotations: config.Labels,
	})
	return image.Tagged{Image: img, Tags: p.tags(name)}, err
}

func (p *platform) history(what string) ocispec.History {
	return ocispec.History{Created: &p.header.Created, CreatedBy: "hyperpack", Comment: what}
}

func (p *platform) base(name string, form compression) (image.Image, error) {
	under, err := p.otherBase(name)
	if err != nil || !p.spec.OnDebian(name) {
		return under, err
	}
	layer, err := p.layer(p.debianLayer(), form)
	if err != nil {
		return image.Image{}, err
	}
	return image.Append(under, image.Addition{Layer: layer, History: p.history("debian-iptables " + p.lock.Debian.Suite)})
}

// otherBase returns what lies under the layers that we make: the spec's base, or nothing.
func (p *platform) otherBase(name string) (image.Image, error) {
	if pin, pinned := p.lock.Image(p.spec.Bases[name], p.arch); pinned {
		return p.outside.Fetch(pin)
	}
	return image.Scratch(p.arch)
}

func (p *platform) annotations(name string) map[string]string {
	description := "Every Kubernetes component in one binary"
	if c := p.spec.Row(name); c.Summary != "" {
		description = c.Summary
	} else if name == releaseinfo.PauseImage {
		description = "Holds a pod's namespaces open"
	}
	annotations := map[string]string{
		ocispec.AnnotationTitle:       name,
		ocispec.AnnotationDescription: description,
		ocispec.AnnotationVersion:     p.header.Version,
		ocispec.AnnotationCreated:     p.header.Created.Format(time.RFC3339),
	}
	if pin, pinned := p.lock.Image(p.spec.Bases[name], p.arch); pinned && pin.Source.Reference() != nil {
		annotations[ocispec.AnnotationBaseImageName] = pin.Source.Reference().Name()
		annotations[ocispec.AnnotationBaseImageDigest] = pin.Digest.String()
	}
	return annotations
}

// tags returns the name that our manifests use, then upstream's archives' name, then kubeadm's.
func (p *platform) tags(name string) []string {
	repo := p.header.Registry + "/" + name
	tags := []string{repo + ":" + p.header.Tag, repo + "-" + p.arch + ":" + p.header.Tag}
	switch {
	case name == component.Etcd:
		return append(tags, repo+":"+p.header.Kubeadm.Etcd)
	case name == releaseinfo.PauseImage:
		return append(tags, repo+":"+p.header.Kubeadm.Pause)
	case name != releaseinfo.HyperkubeImage && p.header.Revision > 1:
		return append(tags, repo+":"+p.spec.VersionTag())
	}
	return tags
}

// ownImages returns every image that the release builds.
func (p *platform) ownImages(form layering) ([]image.Tagged, error) {
	var images []image.Tagged
	for _, name := range p.spec.Images() {
		img, err := p.image(name, form)
		if err != nil {
			return nil, err
		}
		images = append(images, img)
	}
	return images, nil
}

// everyImage returns the release's own images and then the extra ones.
func (p *platform) everyImage(form layering) ([]image.Tagged, error) {
	own, err := p.ownImages(form)
	if err != nil {
		return nil, err
	}
	extras, err := p.extraImages()
	return append(own, extras...), err
}

func (p *platform) extraImages() ([]image.Tagged, error) {
	var images []image.Tagged
	var taken []string
	for _, name := range p.spec.Images() {
		taken = append(taken, p.tags(name)...)
	}
	for _, extra := range p.spec.ExtraImages {
		pin, _ := p.lock.Image(extra.From, p.arch)
		name, _, err := extraNames(extra, pin)
		if err != nil {
			return nil, err
		}
		if slices.Contains(taken, name) {
			return nil, fmt.Errorf("two images would be named %s; give the extra image %s another name", name, extra.From)
		}
		img, err := p.outside.Fetch(pin)
		if err != nil {
			return nil, err
		}
		images, taken = append(images, image.Tagged{Image: img, Tags: []string{name}}), append(taken, name)
	}
	return images, nil
}

func describeImage(name string, img image.Tagged) releaseinfo.Image {
	return releaseinfo.Image{Name: name, Tags: img.Tags, ID: img.Config.Digest.String(), Digest: img.Manifest.Digest.String()}
}
