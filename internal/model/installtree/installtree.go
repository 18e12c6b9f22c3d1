// Package installtree is the one tree of files that a node has installed, whether it came as the bundle,
// an overlay, a system extension or a package.
package installtree

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
)

// Where things are, relative to a machine's root.
const (
	Binary  = "usr/bin/hyperkube"
	DataDir = "usr/lib/hyperkube"
	UnitDir = "usr/lib/systemd/system"
	CNIDir  = "usr/libexec/hyperkube/cni"
	// CNILinkTarget leads from there to Binary.
	CNILinkTarget = "../../../bin/hyperkube"
	// Motd is shown at login until a file of the same name in /run/motd.d replaces it.
	Motd = "usr/lib/motd.d/hyperkube"
)

// The files in DataDir, beside release.json.
const (
	FlagsName    = "flags.json"
	LicensesName = "licenses.tar.gz"
	// ImagesHeadName, the binary and ImagesTailName, end to end, are an archive of the release's images.
	ImagesHeadName = "images.head"
	ImagesTailName = "images.tail"
)

// ExtraImageName is the archive, in DataDir, of the platform's extra image at this position.
func ExtraImageName(position int) string { return fmt.Sprintf("extra-image-%d.tar", position+1) }

// ProgramName is a separate program's file in DataDir. The first release's installer takes a large
// file only if it has "image" in its name, and writes it without the right to execute it.
func ProgramName(name string) string { return programPrefix + name }

const programPrefix = "program-image-"

// IsExecutable reports whether a path of the tree is a program.
func IsExecutable(name string) bool {
	return name == Binary || strings.HasPrefix(name, DataDir+"/"+programPrefix)
}

// Mode returns the permissions of a regular file of the release's tree. Only root may read a release.json
// that holds add-ons, files or defaults for kube-env, since those may hold secrets.
func Mode(release *releaseinfo.Release, name string) fs.FileMode {
	switch {
	case IsExecutable(name):
		return 0o755
	case name == path.Join(DataDir, releaseinfo.FileName) && len(release.Addons)+len(release.NodeFiles)+len(release.KubeEnv) > 0:
		return 0o600
	case path.Dir(name) == DataDir && releaseinfo.IsChartFile(path.Base(name)):
		return 0o600
	}
	return 0o644
}

// ProgramLink is the link by which hyperkube knows a separate program beside it from another's file of that name.
func ProgramLink(name string) string { return path.Base(Binary) + "-" + name }

// ProgramPlaces returns where hyperkube finds a separate program, relative to its own folder: as a
// bundle is installed, as a package is, and in a release folder or a tarball.
func ProgramPlaces(name string) []string {
	return []string{ProgramName(name), path.Join("..", strings.TrimPrefix(DataDir, "usr/"), ProgramName(name)), ProgramLink(name)}
}

// Inputs are what a release provides for one platform. A content with no Open is left out.
type Inputs struct {
	Release                                         *releaseinfo.Release
	Arch                                            string
	Binary, Flags, Licenses, ImagesHead, ImagesTail fstree.Content
	// Runtime is the bundled runtime's archive.
	Runtime fstree.Content
	// ExtraImages are whole archives, in the order of the platform's ExtraImages.
	ExtraImages []fstree.Content
	// Programs holds the separate programs, by name.
	Programs map[string]fstree.Content
	// Charts holds the charts' archives and values, by their names in DataDir.
	Charts map[string]fstree.Content
}

// Tree returns the files. All are under usr/, and StartUnit is enabled.
func Tree(in Inputs) (*fstree.Tree, error) {
	platform, err := in.Release.Platform(in.Arch)
	if err != nil {
		return nil, err
	}
	if len(in.ExtraImages) != len(platform.ExtraImages) {
		return nil, fmt.Errorf("got %d archives for %d extra images", len(in.ExtraImages), len(platform.ExtraImages))
	}
	// The list of files would depend on which targets were built, and would have to list this tree.
	release := *in.Release
	release.Platforms, release.Files = []releaseinfo.Platform{*platform}, nil
	encoded, err := release.Encode()
	if err != nil {
		return nil, err
	}
	entries, err := unitFiles(&release)
	if err != nil {
		return nil, err
	}
	entries = append(entries,
		fstree.File(Binary, 0o755, in.Binary),
		fstree.File(Motd, 0o644, fstree.Text(
			"Kubernetes "+release.VersionAndProduct()+" is installed but not set up: it waits for /etc/kubernetes/kube-env.\n"+
				"Its log: journalctl -u hyperkube-configure\n")))
	for _, c := range release.Rows() {
		if c.HostLink {
			entries = append(entries, fstree.Symlink(path.Join(path.Dir(Binary), c.Name), path.Base(Binary)))
		}
		if c.CNIPlugin {
			entries = append(entries, fstree.Symlink(path.Join(CNIDir, c.Name), CNILinkTarget))
		}
	}
	for name, content := range in.Programs {
		entries = append(entries, fstree.File(path.Join(DataDir, ProgramName(name)), 0o755, content))
	}
	data := map[string]fstree.Content{
		releaseinfo.FileName: fstree.Bytes(encoded), FlagsName: in.Flags, LicensesName: in.Licenses,
		ImagesHeadName: in.ImagesHead, ImagesTailName: in.ImagesTail, bundled.ArchiveName: in.Runtime,
	}
	maps.Copy(data, in.Charts)
	for i, archive := range in.ExtraImages {
		data[ExtraImageName(i)] = archive
	}
	for name, content := range data {
		if name = path.Join(DataDir, name); content.Open != nil {
			entries = append(entries, fstree.File(name, int64(Mode(&release, name)), content))
		}
	}
	tree, err := fstree.New(entries...)
	if err != nil {
		return nil, err
	}
	return tree, addContents(tree)
}
