package push

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/ocilayout"
)

// upstreamRegistry is in a release's names because kubeadm asks for it, not because it is the user's.
const upstreamRegistry = "registry.k8s.io"

// Destination returns the registry and path to push to: the one given, or else the spec's own.
func Destination(release *releaseinfo.Release, given string) (string, error) {
	if given == "" && release.Registry == upstreamRegistry {
		return "", fmt.Errorf("say where to push with --registry HOST/PATH; "+
			"the images are named for %s, which is Kubernetes' own", upstreamRegistry)
	} else if given == "" {
		given = release.Registry
	}
	destination, err := spec.ParseRegistry(given)
	if err != nil {
		return "", fmt.Errorf("--registry: %w", err)
	}
	// go-containerregistry would take this one host for an account on Docker Hub.
	if host, _, _ := strings.Cut(destination, "/"); host == "localhost" {
		return "", errors.New("--registry: give localhost a port, as in localhost:5000")
	}
	return destination, nil
}

// item is one tag to set, with all that it needs.
type item struct {
	tag name.Tag
	// own is the name of one of the release's own images; empty for an extra one.
	own string
	// chart holds a chart's config and then its archive; nil for an image.
	chart []image.Blob
	ocilayout.Named
}

// plan reads the release's layout, and says which tag each of its names gets.
func plan(options Options) ([]item, error) {
	dir := filepath.Join(options.Dir, ocilayout.Dir)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s/ folder to push from; add it with `hyperpack build --only oci`", options.Dir, ocilayout.Dir)
	}
	inLayout := map[string]ocilayout.Named{}
	err := ocilayout.Visit(func(file string) (io.ReadCloser, error) {
		content, err := fstree.FromFile(filepath.Join(dir, file))
		if err != nil {
			return nil, err
		}
		return content.Open()
	}, func(named ocilayout.Named) error {
		inLayout[named.Name] = named
		return nil
	})
	if err != nil {
		return nil, damaged(options.Dir, err)
	}
	var items []item
	for _, platform := range options.Release.Platforms {
		for i, described := range slices.Concat(platform.Images, platform.ExtraImages) {
			if len(described.Tags) == 0 || !holds(inLayout[described.Tags[0]], described) {
				return nil, damaged(options.Dir, fmt.Errorf("it lacks the image %s for linux/%s that %s describes",
					described.Name, platform.Arch, releaseinfo.FileName))
			}
			next := item{Named: inLayout[described.Tags[0]]}
			if i < len(platform.Images) {
				next.own = described.Name
			}
			for _, reference := range options.namesOf(described, next.own == "") {
				if items, err = add(items, options.Registry+"/"+reference, next); err != nil {
					return nil, err
				}
			}
		}
	}
	if len(items) == 0 {
		return nil, damaged(options.Dir, fmt.Errorf("%s describes none of its images", releaseinfo.FileName))
	}
	return addCharts(options, items)
}

func damaged(dir string, err error) error {
	return fmt.Errorf("%s is damaged: %w; `hyperpack verify %s` lists all that is wrong", filepath.Join(dir, ocilayout.Dir), err, dir)
}

func holds(named ocilayout.Named, described releaseinfo.Image) bool {
	return slices.ContainsFunc(named.Images, func(img image.Image) bool { return img.Config.Digest.String() == described.ID })
}

// namesOf returns an image's names below the destination, as PATH:TAG.
func (o Options) namesOf(described releaseinfo.Image, extra bool) []string {
	below := func(reference string) string {
		if rest, ok := strings.CutPrefix(reference, o.Release.Registry+"/"); ok {
			return rest
		}
		_, rest, _ := strings.Cut(reference, "/")
		return rest
	}
	names := []string{below(described.Tags[0])}
	switch {
	case !o.KubeadmNames:
	case !extra:
		// The second is REGISTRY/NAME-ARCH:TAG, for which an index leaves no use.
		for _, reference := range described.Tags[min(2, len(described.Tags)):] {
			names = append(names, below(reference))
		}
	case path.Base(names[0]) == "coredns:"+o.Release.Kubeadm.CoreDNS:
		// In any registry but upstream's, kubeadm looks for coredns instead of coredns/coredns.
		names = append(names, path.Base(names[0]))
	}
	return names
}

func add(items []item, reference string, next item) (_ []item, err error) {
	if next.tag, err = name.NewTag(reference); err != nil {
		return nil, fmt.Errorf("%s cannot be pushed as %s: %w", next.Name, reference, err)
	}
	for _, other := range items {
		if other.tag.Name() != next.tag.Name() {
			continue
		} else if other.Top.Digest != next.Top.Digest {
			return nil, fmt.Errorf("%s and %s would both be pushed as %s; "+
				"give one of them another name in the spec's extraImages, or another version in its Chart.yaml", other.Name, next.Name, reference)
		}
		return items, nil
	}
	return append(items, next), nil
}

// sharedBlob is a layer or config, and the repositories that need it.
type sharedBlob struct {
	image.Blob
	repos []name.Repository
}

type sharedBlobs []*sharedBlob

// add notes that a repository needs these blobs.
func (all *sharedBlobs) add(repo name.Repository, blobs ...image.Blob) {
	for _, blob := range blobs {
		at := slices.IndexFunc(*all, func(other *sharedBlob) bool { return other.Digest == blob.Digest })
		if at < 0 {
			at, *all = len(*all), append(*all, &sharedBlob{Blob: blob})
		}
		if shared := (*all)[at]; !slices.Contains(shared.repos, repo) {
			shared.repos = append(shared.repos, repo)
		}
	}
}

func blobsOf(items []item) (blobs sharedBlobs) {
	for _, item := range items {
		blobs.add(item.tag.Context(), item.chart...)
		for _, img := range item.Images {
			blobs.add(item.tag.Context(), img.Layers...)
			blobs.add(item.tag.Context(), img.Config)
		}
	}
	return blobs
}

// check reads a blob, so that a damaged release is not taken for a fault of the network.
func (b *sharedBlob) check() error {
	verifier := b.Digest.Verifier()
	if b.Size < 0 {
		return fmt.Errorf("blob %s claims %d bytes", b.Digest, b.Size)
	} else if err := (fstree.Content{Size: b.Size, Open: b.Open}).CopyTo(verifier); err != nil {
		return fmt.Errorf("blob %s: %w", b.Digest, err)
	} else if !verifier.Verified() {
		return fmt.Errorf("blob %s does not match its digest", b.Digest)
	}
	return nil
}
