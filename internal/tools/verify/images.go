package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/ocilayout"
)

// wanted is an image that an archive or layout must hold.
type wanted struct {
	releaseinfo.Image
	on platform
	// extra images come from outside, so nothing is asked of their layers but their digests.
	extra bool
}

func (on platform) wanted(images []releaseinfo.Image, extra bool) []wanted {
	var all []wanted
	for _, img := range images {
		all = append(all, wanted{img, on, extra})
	}
	return all
}

func (on platform) everyImage() []wanted {
	return append(on.wanted(on.Images, false), on.wanted(on.ExtraImages, true)...)
}

// checkImageWithTag checks NAME.tar, which holds one image, and NAME.docker_tag.
func (p place) checkImageWithTag(on platform, name string) {
	p.says(artefact.ImageTag(name), p.release.Tag)
	p.checkImageArchive(artefact.ImageArchive(name), on,
		slices.DeleteFunc(on.wanted(on.Images, false), func(img wanted) bool { return img.Name != name }))
}

func (p place) checkImageArchive(name string, on platform, images []wanted) {
	if len(images) == 0 {
		p.folder.fail(releaseinfo.FileName, "it describes no image for linux/%s that %s could hold", on.Arch, name)
		return
	}
	p.open(name, tarFormat(uncompressed), func(archive place) { archive.checkArchive(images) })
}

// checkArchive checks an unpacked archive as containerd reads it, and as Docker does.
func (p place) checkArchive(images []wanted) {
	found, used := p.checkImages(images)
	if found == nil {
		return
	}
	p.holdsOnly(append(used, oci.DockerManifestFile)...)
	data, ok := p.read(oci.DockerManifestFile)
	if !ok {
		return
	}
	var entries []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		p.fail(oci.DockerManifestFile, "%v", err)
		return
	}
	var have, want []string
	for _, entry := range entries {
		have = append(have, entry.RepoTags...)
		for _, tag := range entry.RepoTags {
			img, known := found[tag]
			if known && !slices.Equal(append(entry.Layers, entry.Config, oci.BlobPath(img.Manifest.Digest)), blobPaths(img)) {
				p.fail(oci.DockerManifestFile, "its image %s is not the one in %s", tag, ocispec.ImageIndexFile)
			}
		}
	}
	for _, img := range images {
		want = append(want, img.Tags...)
	}
	p.sameSet(oci.DockerManifestFile, "the tag", have, want)
}

func blobPaths(img image.Image) []string {
	var paths []string
	for _, blob := range img.Blobs() {
		paths = append(paths, oci.BlobPath(blob.Digest))
	}
	return paths
}

// sameSet reports what a file names and should not, and the reverse.
func (p place) sameSet(name, what string, have, want []string) {
	if surplus := without(have, want); len(surplus) > 0 {
		p.fail(name, "it has %s %s, which the release has not", what, few(surplus))
	}
	if lacking := without(want, have); len(lacking) > 0 {
		p.fail(name, "it lacks %s %s", what, few(lacking))
	}
}

func without(items, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Sorted(slices.Values(items)), func(item string) bool {
		_, found := slices.BinarySearch(others, item)
		return found
	})
}

// checkLayout checks oci/, which has every platform's images under their first tags.
func (p place) checkLayout() {
	var images []wanted
	for i := range p.release.Platforms {
		for _, img := range (platform{&p.release.Platforms[i]}).everyImage() {
			img.Tags = img.Tags[:1]
			images = append(images, img)
		}
	}
	if found, used := p.checkImages(images); found != nil {
		p.holdsOnly(used...)
	}
}

// checkImages checks an OCI layout. It returns the images by tag and the files that they need, or
// nil if the layout cannot be read.
func (p place) checkImages(images []wanted) (found map[string]image.Image, used []string) {
	if data, ok := p.read(ocispec.ImageLayoutFile); ok {
		if marker := (ocispec.ImageLayout{}); json.Unmarshal(data, &marker) != nil || marker.Version != ocispec.ImageLayoutVersion {
			p.fail(ocispec.ImageLayoutFile, "it does not mark a layout of version %s", ocispec.ImageLayoutVersion)
		}
	}
	for _, entry := range p.in(ocispec.ImageBlobsDir).entries() {
		if entry.Path != path.Join("sha256", entry.Content.SHA256) {
			p.in(ocispec.ImageBlobsDir).fail(entry.Path, "it does not match its digest")
		}
	}
	expected := map[string]wanted{}
	for _, img := range images {
		for _, tag := range img.Tags {
			expected[tag+" for linux/"+img.on.Arch] = img
		}
	}
	found, used = map[string]image.Image{}, []string{ocispec.ImageIndexFile, ocispec.ImageLayoutFile}
	var have []string
	err := ocilayout.Visit(p.openDocument, func(named ocilayout.Named) error {
		used = append(used, oci.BlobPath(named.Top.Digest))
		for _, img := range named.Images {
			key := fmt.Sprintf("%s for %s/%s", named.Name, img.Manifest.Platform.OS, img.Manifest.Platform.Architecture)
			want, ok := expected[key]
			if slices.Contains(have, key) {
				return fmt.Errorf("it has %s twice", key)
			} else if have = append(have, key); ok {
				found[named.Name] = img
				p.checkImage(img, want)
			}
			used = append(used, blobPaths(img)...)
			slices.Sort(used)
			used = slices.Compact(used)
		}
		return p.ctx.Err()
	})
	if err != nil {
		if !errors.Is(err, errReported) {
			p.fail(ocispec.ImageIndexFile, "%v", err)
		}
		return nil, nil
	}
	p.sameSet(ocispec.ImageIndexFile, "the image", have, slices.Collect(maps.Keys(expected)))
	return found, used
}

var errReported = errors.New("already reported")

// blob returns a file of a layout, unless it is missing or damaged, which has then been reported.
func (p place) blob(name string) (fstree.Content, bool) {
	entry, ok := p.file(name)
	return entry.Content, ok && (!strings.HasPrefix(name, ocispec.ImageBlobsDir) || path.Base(name) == entry.Content.SHA256)
}

func (p place) openDocument(name string) (io.ReadCloser, error) {
	if _, ok := p.blob(name); !ok {
		return nil, errReported
	} else if data, ok := p.read(name); ok {
		return fstree.Bytes(data).Open()
	}
	return nil, errReported
}

func (p place) checkImage(img image.Image, want wanted) {
	subject := want.Tags[0] + " for linux/" + want.on.Arch
	if img.Config.Digest.String() != want.ID {
		p.fail(ocispec.ImageIndexFile, "%s has the ID %s, and %s says %s", subject, img.Config.Digest, releaseinfo.FileName, want.ID)
		return
	}
	// The index has the digest of the form with gzip. Nodes get another, and so may the layout.
	gzipped := len(img.Layers) > 0 && img.Layers[len(img.Layers)-1].MediaType == ocispec.MediaTypeImageLayerGzip
	if (want.extra || gzipped) && img.Manifest.Digest.String() != want.Digest {
		p.fail(ocispec.ImageIndexFile, "%s has the digest %s, and %s says %s",
			subject, img.Manifest.Digest, releaseinfo.FileName, want.Digest)
	}
	var config ocispec.Image
	data, _ := p.read(oci.BlobPath(img.Config.Digest))
	if err := json.Unmarshal(data, &config); err != nil {
		p.fail(oci.BlobPath(img.Config.Digest), "%v", err)
		return
	}
	if !want.extra {
		labels := config.Config.Labels
		if title, version := labels[ocispec.AnnotationTitle], labels[ocispec.AnnotationVersion]; title != want.Name ||
			version != p.release.Version {
			p.fail(ocispec.ImageIndexFile, "%s is really the image %s of %s", subject, title, version)
		}
	}
	for i, layer := range img.Layers {
		p.checkLayer(layer, config.RootFS.DiffIDs[i], want.on, p.roleOf(i, &config, want))
	}
}
