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

// IsLayout reports whether an archive with these files is read as a layout, and not as a docker
// archive. Where it could be either, containerd goes by the layout's marker.
func IsLayout(has func(name string) bool) bool {
	return has("index.json") && (has("oci-layout") || !has(DockerManifestFile))
}

// IsBaseline reports whether every machine of an architecture runs this variant of it.
func IsBaseline(arch, variant string) bool {
	switch arch + "/" + variant {
	case "amd64/v1", "arm64/8", "arm64/v8", "arm64/v8.0", "ppc64le/power8":
		return true
	}
	return variant == ""
}

// LayerType returns OCI's name for a layer's media type, which may be one of Docker's.
func LayerType(mediaType string) string {
	const layer = "application/vnd.oci.image.layer."
	switch strings.TrimPrefix(mediaType, "application/vnd.docker.image.rootfs.") {
	case "diff.tar":
		return layer + "v1.tar"
	case "diff.tar.gzip":
		return layer + "v1.tar+gzip"
	case "diff.tar.zstd":
		return layer + "v1.tar+zstd"
	case "foreign.diff.tar":
		return layer + "nondistributable.v1.tar"
	case "foreign.diff.tar.gzip":
		return layer + "nondistributable.v1.tar+gzip"
	}
	return mediaType
}
