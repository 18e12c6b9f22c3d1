package release

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/klauspost/compress/gzip"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/pack/compile"
)

// What `kind build node-image` takes from a server tarball.
var (
	kindImages   = []string{component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy}
	kindPrograms = []string{component.Kubeadm, component.Kubelet, component.Kubectl}
)

const serverBin = artefact.TarballRoot + "/server/bin"

// writeTarball writes one of upstream's tarballs, with the version and the licences that each has.
func (p *platform) writeTarball(out sink, name string, entries ...fstree.Entry) error {
	licenses, err := unpackLicenses(p.programs.Files[compile.LicensesFile])
	if err != nil {
		return fmt.Errorf("%s: %w", compile.LicensesFile, err)
	}
	entries = append(entries, fstree.File(artefact.TarballRoot+"/version", 0o644, fstree.Text(p.header.Version+"\n")))
	return out.tarball(name, append(entries, licenses...)...)
}

// programEntries returns the binary, and links for the components that upstream puts in this tarball.
func (p *platform) programEntries(kind string) []fstree.Entry {
	dir := path.Join(artefact.TarballRoot, kind, "bin")
	entries := []fstree.Entry{
		fstree.File(path.Join(dir, compile.Hyperkube), 0o755, p.binary()),
		fstree.File(path.Join(dir, "kube-log-runner"), 0o755, p.programs.Files[compile.GoRunner]),
	}
	for _, c := range p.spec.Components {
		if included := slices.Contains(c.Tarballs, kind); included && c.Separate {
			entries = append(entries, fstree.File(path.Join(dir, c.Name), 0o755, p.programs.Files[c.Name]), programLink(dir, c.Name))
		} else if included {
			entries = append(entries, fstree.Symlink(path.Join(dir, c.Name), compile.Hyperkube))
		}
	}
	return entries
}

func (p *platform) writeServerTarball(out sink) error {
	images, err := p.everyImage(inArchives)
	if err != nil {
		return err
	}
	archive, err := p.archive(images...)
	if err != nil {
		return err
	}
	entries := append(p.programEntries("server"), fstree.File(path.Join(serverBin, artefact.AllImages(p.arch)), 0o644, archive))
	for _, name := range p.spec.Images() {
		entries = append(entries,
			fstree.Symlink(path.Join(serverBin, artefact.ImageArchive(name)), artefact.AllImages(p.arch)),
			p.tagFile(serverBin, name))
	}
	return p.writeTarball(out, artefact.Tarball("server", p.arch), entries...)
}

func (p *platform) writeNodeTarball(out sink) error {
	return p.writeTarball(out, artefact.Tarball("node", p.arch), p.programEntries("node")...)
}

// writeClientTarball makes kubectl the file itself, since people copy that one file out.
func (p *platform) writeClientTarball(out sink) error {
	dir := artefact.TarballRoot + "/client/bin/"
	return p.writeTarball(out, artefact.Tarball("client", p.arch),
		fstree.File(dir+component.Kubectl, 0o755, p.binary()), fstree.Symlink(dir+compile.Hyperkube, component.Kubectl))
}

// writeKindTarball repeats what the others link: kind unpacks a link as an empty file, and reads
// only the first image of an archive.
func (p *platform) writeKindTarball(out sink) error {
	var entries []fstree.Entry
	for _, name := range kindPrograms {
		entries = append(entries, fstree.File(path.Join(serverBin, name), 0o755, p.binary()))
	}
	for _, name := range kindImages {
		img, err := p.image(name, inArchives)
		if err != nil {
			return err
		}
		archive, err := p.archive(img)
		if err != nil {
			return err
		}
		entries = append(entries,
			fstree.File(path.Join(serverBin, artefact.ImageArchive(name)), 0o644, archive),
			p.tagFile(serverBin, name))
	}
	return p.writeTarball(out, artefact.KindTarball(p.arch), entries...)
}

// maxLicenses is some ten times the size of the licences of all that Kubernetes links.
const maxLicenses = 16 << 20

func unpackLicenses(packed fstree.Content) ([]fstree.Entry, error) {
	file, err := packed.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	var entries []fstree.Entry
	limited := &io.LimitedReader{R: plain, N: maxLicenses}
	for archive := tar.NewReader(limited); ; {
		header, err := archive.Next()
		var text []byte
		if err == nil && header.Size <= limited.N {
			text, err = io.ReadAll(archive)
		}
		switch {
		case limited.N == 0 || (err == nil && int64(len(text)) != header.Size):
			return nil, fmt.Errorf("it unpacks to more than %d MiB", maxLicenses>>20)
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, err
		case header.Typeflag == tar.TypeReg:
			// Not path.Join, which would clean away a ".." that the tree must refuse.
			entries = append(entries, fstree.File(artefact.TarballRoot+"/"+header.Name, 0o644, fstree.Bytes(text)))
		}
	}
}
