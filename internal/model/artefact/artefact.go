// Package artefact is the table of the names in a release folder. What writes a file, and what
// verifies, pushes or downloads it, both take its slash-separated path from here.
package artefact

import (
	"path"
	"strconv"
	"strings"

	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/releaseinfo"
)

// The names that are the same in every release.
const (
	LayoutDir        = "oci"
	ManifestsTarball = "kubernetes-manifests.tar.gz"
	SBOMDir          = "sbom"
	Provenance       = "provenance.intoto.json"
	OSDir            = "os"
	SaltPillar       = OSDir + "/docker-images.sls"
	// TarballRoot is the one folder at the top of upstream's tarballs.
	TarballRoot = "kubernetes"
	// BundleSuffix ends the name of every bundle.
	BundleSuffix = ".tar.zst"
)

// ImageArchive returns the name of one image's archive, in releaseinfo.BinDir or in a server tarball.
func ImageArchive(image string) string { return image + ".tar" }

// ImageTag returns the name of the file beside it that holds its tag.
func ImageTag(image string) string { return image + ".docker_tag" }

// AllImages returns the archive of every image.
func AllImages(arch string) string { return "images-linux-" + arch + ".tar" }

// Tarball returns upstream's server, node or client tarball.
func Tarball(kind, arch string) string { return "kubernetes-" + kind + "-linux-" + arch + ".tar.gz" }

// KindTarball returns the server tarball that kind can read.
func KindTarball(arch string) string { return "kind/" + Tarball("server", arch) }

// Bundle returns what a node installs.
func Bundle(arch string) string { return "hyperkube-linux-" + arch + BundleSuffix }

// Installer returns the self-installing file.
func Installer(arch string) string { return "hyperkube-linux-" + arch + ".run" }

// ProductFile returns the self-installing file under the product's name. Neither release.json nor SHA256SUMS lists
// it, since a signature changes it.
func ProductFile(product *releaseinfo.Product, arch string) string {
	return product.Name + "-" + product.Version + "-linux-" + arch + ".run"
}

// RuntimeDir returns the folder of the bundled runtime's compile. In releaseinfo.BinDir its names
// might be those of a spec's programs.
func RuntimeDir(arch string) string { return "bin/runtime/linux/" + arch }

// SBOM returns the bill of materials of an image, or of the programs.
func SBOM(subject, arch string) string {
	return SBOMDir + "/" + subject + "-linux-" + arch + ".spdx.json"
}

// Imports returns the list of each command's packages, which a release has whatever its targets.
func Imports(arch string) string { return "imports-linux-" + arch + ".json" }

// Rootfs returns the overlay, whose name like a tarball's has no version in it.
func Rootfs(_ *releaseinfo.Release, arch string) string {
	return OSDir + "/hyperkube-linux-" + arch + "-rootfs.tar.gz"
}

// Sysext returns the system extension. systemd requires the file's name to match the one inside.
func Sysext(_ *releaseinfo.Release, arch string) string {
	return path.Join(OSDir, arch, "hyperkube.raw")
}

// Deb returns Debian's package.
func Deb(release *releaseinfo.Release, arch string) string {
	return OSDir + "/hyperkube_" + FullVersion(release) + "_" + architecture.Of(arch).Debian + ".deb"
}

// RPM returns rpm's package.
func RPM(release *releaseinfo.Release, arch string) string {
	return OSDir + "/hyperkube-" + FullVersion(release) + "." + architecture.Of(arch).Kernel + ".rpm"
}

// PackageVersion turns a semantic version into one that dpkg and rpm sort in the same order: a tilde
// puts a pre-release first, and rpm allows no hyphen.
func PackageVersion(semantic string) string {
	version, suffix, hasSuffix := strings.Cut(strings.TrimPrefix(semantic, "v"), "+")
	if version = strings.Replace(version, "-", "~", 1); hasSuffix {
		version += "+" + suffix
	}
	return strings.ReplaceAll(version, "-", ".")
}

// PackageRevision returns what follows the hyphen in a package's version. It ends in the product's version, so that
// a package manager takes a release in which only the product changed for an upgrade.
func PackageRevision(release *releaseinfo.Release) string {
	revision := strconv.Itoa(max(release.Revision, 1))
	if release.Product != nil {
		revision += "+" + PackageVersion(release.Product.Version)
	}
	return revision
}

// FullVersion returns a package's version with its revision: 1.37.2+acme.1-2.
func FullVersion(release *releaseinfo.Release) string {
	return PackageVersion(release.Version) + "-" + PackageRevision(release)
}
