// Package releaseinfo is release.json: what a release is, and every file in it.
package releaseinfo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

const (
	// FileName is the index's name in a release folder and in a bundle.
	FileName = "release.json"
	// Format is the format number that this program writes, and the newest that it reads.
	Format = 1
	// maxSize is far above a release with every platform and many add-ons.
	maxSize = 16 << 20
)

// The images that are not named after a component.
const (
	HyperkubeImage = "hyperkube"
	PauseImage     = "pause"
)

// Release describes a release.
type Release struct {
	Format int `json:"format"`
	// Version is what the components report: v1.37.2+acme.1.
	Version string `json:"version"`
	// Kubernetes is upstream's version: v1.37.2.
	Kubernetes string `json:"kubernetes"`
	// Revision counts rebuilds of the same binary, from 1.
	Revision int `json:"revision"`
	// Tag is every image's tag: v1.37.2_acme.1-r2.
	Tag      string    `json:"tag"`
	Registry string    `json:"registry"`
	Created  time.Time `json:"created"`
	// Etcd is the version of the linked etcd, such as v3.7.0; empty without that component.
	Etcd    string      `json:"etcd,omitempty"`
	Kubeadm KubeadmTags `json:"kubeadm"`
	// OldestContainerd is the oldest that this Kubernetes supports on a host, such as v2.0; empty for any. A release
	// says so itself, since the one that installs it may be too old to know.
	OldestContainerd string `json:"oldestContainerd,omitempty"`
	Changes
	// Components holds full names, in the table's order.
	Components []string `json:"components"`
	// Table holds their rows. The first releases have none, so read it through Rows.
	Table []component.Component `json:"table,omitempty"`
	// Args and LogFiles are the spec's, by component name.
	Args     map[string][]string `json:"args,omitempty"`
	LogFiles map[string]string   `json:"logFiles,omitempty"`
	Addons   []Addon             `json:"addons,omitempty"`
	// Charts is in the order in which they are installed.
	Charts []Chart `json:"charts,omitempty"`
	// Product is nil unless the spec names one.
	Product *Product `json:"product,omitempty"`
	// NodeFiles are the spec's files, sorted by path.
	NodeFiles []NodeFile `json:"nodeFiles,omitempty"`
	// KubeEnv holds defaults for each node's kube-env. Parse a kube-env through it.
	KubeEnv kubeenv.Defaults `json:"kubeEnv,omitempty"`
	// Trust holds the public keys, in PEM form, whose releases a node takes after this one.
	Trust     []string   `json:"trust,omitempty"`
	Platforms []Platform `json:"platforms"`
	Files     []File     `json:"files"`
	// Provenance is the digest of the statement in provenance.intoto.json; empty if there is none.
	Provenance string `json:"provenance,omitempty"`
}

// KubeadmTags are the image tags that this version's kubeadm asks for.
type KubeadmTags struct {
	Etcd    string `json:"etcd"`
	Pause   string `json:"pause"`
	CoreDNS string `json:"coreDNS"`
}

// Addon is a manifest that a node's KUBE_ADDONS can turn on.
type Addon struct {
	Name     string `json:"name"`
	Manifest string `json:"manifest"`
}

// Platform is the part of a release for one Linux architecture.
type Platform struct {
	Arch string `json:"arch"`
	// BinarySHA256 identifies the one hyperkube that is in every artefact of this platform.
	BinarySHA256 string    `json:"binarySHA256"`
	Images       []Image   `json:"images,omitempty"`
	ExtraImages  []Image   `json:"extraImages,omitempty"`
	Packages     []Package `json:"packages,omitempty"`
	Modules      []Module  `json:"modules,omitempty"`
	// Runtime is nil unless the spec has runtime: true.
	Runtime *Runtime `json:"runtime,omitempty"`
}

// Image is one image of one platform.
type Image struct {
	// Name is a component's name, HyperkubeImage or PauseImage; for an extra image, its repository.
	Name string `json:"name"`
	// Tags are full references. The first is the one that manifests use.
	Tags []string `json:"tags"`
	// ID is the digest of the config, which is the same however the layers are compressed.
	ID string `json:"id"`
	// Digest is the digest of the manifest in the image's archive.
	Digest string `json:"digest"`
	// ByDigest are an extra image's names of the form NAME@sha256:..., which may be an index's digest.
	// No archive has them: a node adds them once it has loaded the image.
	ByDigest []string `json:"byDigest,omitempty"`
	// SharedLayers are the digests of the layers that an extra image's archive in a payload leaves out, since the
	// archive of an earlier extra image holds them.
	SharedLayers []string `json:"sharedLayers,omitempty"`
}

// Package is a Debian package in the base.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Arch    string `json:"arch"`
	SHA256  string `json:"sha256"`
}

// Module is a Go module linked into hyperkube.
type Module struct {
	Path    string `json:"path"`
	Version string `json:"version"`
}

// File is a file or a symbolic link, at a slash-separated path below the release folder.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Link   string `json:"link,omitempty"`
	// Target is the build target that made it.
	Target string `json:"target,omitempty"`
}

// BinDir returns the folder of a platform's programs and image archives within a release.
func BinDir(arch string) string { return path.Join("bin/linux", arch) }

// Platform returns the release's part for an architecture.
func (r *Release) Platform(arch string) (*Platform, error) {
	var have []string
	for i := range r.Platforms {
		if r.Platforms[i].Arch == arch {
			return &r.Platforms[i], nil
		}
		have = append(have, r.Platforms[i].Arch)
	}
	return nil, fmt.Errorf("release %s is built for %v, not for %s; add linux/%s to the spec's platforms", r.Tag, have, arch, arch)
}

// Encode returns the index as release.json holds it.
func (r *Release) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// ErrTooNew marks an index in a format that this program does not know yet.
var ErrTooNew = errors.New("a newer hyperpack wrote this release")

// Decode reads an index, and refuses one that is too new or names a file outside its folder.
func Decode(r io.Reader) (*Release, error) {
	var release Release
	if err := json.NewDecoder(io.LimitReader(r, maxSize)).Decode(&release); err != nil {
		return nil, fmt.Errorf("not a release index of at most %d MiB: %w", maxSize>>20, err)
	}
	if release.Format > Format {
		return nil, fmt.Errorf("%w: it has format %d, and this program reads up to %d", ErrTooNew, release.Format, Format)
	}
	if release.Format < 1 || release.Tag == "" {
		return nil, errors.New("not a release index: it has no format number or no tag")
	}
	if err := release.checkTable(); err != nil {
		return nil, err
	}
	if err := errors.Join(release.checkProduct(), checkCharts(release.Charts)); err != nil {
		return nil, err
	}
	for _, file := range release.Files {
		if !filepath.IsLocal(file.Path) || path.Clean(file.Path) != file.Path {
			return nil, fmt.Errorf("it lists %q, which is not a path inside the release", file.Path)
		}
	}
	return &release, nil
}

// Read reads the index in dir.
func Read(dir string) (*Release, error) {
	file, err := os.Open(filepath.Join(dir, FileName))
	if err != nil {
		return nil, fmt.Errorf("%s is not a folder that hyperpack built: %w", dir, err)
	}
	defer file.Close()
	release, err := Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return release, nil
}
