// Package oci holds what every reader and writer of image layouts must agree on. hyperkube links it,
// so it imports only the standard library.
package oci

import "strings"

const (
	// MaxDocument is the size limit of a manifest, index or config. The distribution spec asks
	// registries and clients to take manifests of this size.
	MaxDocument = 4 << 20
	// ContainerdName is the annotation from which containerd takes an imported image's name.
	ContainerdName = "io.containerd.image.name"
	// DockerManifestFile lists the images of a docker archive.
	DockerManifestFile = "manifest.json"
)

// BlobPath returns where a layout keeps a blob. It does not check the digest.
func BlobPath[Digest ~string](digest Digest) string {
	return "blobs/" + strings.Replace(string(digest), ":", "/", 1)
}
