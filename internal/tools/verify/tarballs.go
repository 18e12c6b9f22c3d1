package verify

import (
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/pack/compile"
)

// checkTarball checks upstream's server, node or client tarball.
func (p place) checkTarball(on platform, kind string) {
	bin := p.tarballBin(kind)
	if kind == "client" {
		bin.checkProgram(component.Kubectl, on, compile.Hyperkube)
		bin.link(compile.Hyperkube, component.Kubectl)
		bin.holdsOnly(component.Kubectl, compile.Hyperkube)
		return
	}
	const logRunner = "kube-log-runner"
	names := []string{compile.Hyperkube, logRunner}
	bin.checkProgram(compile.Hyperkube, on, compile.Hyperkube)
	bin.checkProgram(logRunner, on, compile.GoRunner)
	for _, c := range p.release.Rows() {
		if included := slices.Contains(c.Tarballs, kind); included && c.Separate {
			bin.checkProgram(c.Name, on, c.Name)
			bin.link(installtree.ProgramLink(c.Name), c.Name)
			names = append(names, c.Name, installtree.ProgramLink(c.Name))
		} else if included {
			bin.link(c.Name, compile.Hyperkube)
			names = append(names, c.Name)
		}
	}
	if kind == "server" {
		bin.checkImageArchive(artefact.AllImages(on.Arch), on, on.everyImage())
		names = append(names, artefact.AllImages(on.Arch))
		for _, name := range p.imageNames() {
			bin.link(artefact.ImageArchive(name), artefact.AllImages(on.Arch))
			bin.says(artefact.ImageTag(name), p.release.Tag)
			names = append(names, artefact.ImageArchive(name), artefact.ImageTag(name))
		}
	}
	bin.holdsOnly(names...)
}

// checkKindTarball checks the server tarball for kind, which can use no links.
func (p place) checkKindTarball(on platform) {
	bin := p.tarballBin("server")
	names := []string{component.Kubeadm, component.Kubelet, component.Kubectl}
	for _, name := range names {
		bin.checkProgram(name, on, compile.Hyperkube)
	}
	for _, name := range []string{component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy} {
		bin.checkImageWithTag(on, name)
		names = append(names, artefact.ImageArchive(name), artefact.ImageTag(name))
	}
	bin.holdsOnly(names...)
}

// tarballBin checks what every tarball has beside its programs, and returns their folder.
func (p place) tarballBin(kind string) place {
	p.in(artefact.TarballRoot).says("version", p.release.Version)
	bin := p.in(artefact.TarballRoot).in(kind).in("bin")
	licenses := 0
	for _, entry := range p.entries() {
		if strings.HasPrefix(entry.Path, artefact.TarballRoot+"/LICENSES/") && entry.Kind == fstree.Regular {
			licenses++
		} else if entry.Path != artefact.TarballRoot+"/version" && !strings.HasPrefix(entry.Path, bin.dir+"/") {
			p.fail(entry.Path, "it does not belong there")
		}
	}
	if licenses == 0 {
		p.in(artefact.TarballRoot).fail("LICENSES", "it is missing")
	}
	return bin
}

// holdsOnly reports every other file or link below this folder.
func (p place) holdsOnly(names ...string) {
	names = slices.Sorted(slices.Values(names))
	for _, entry := range p.entries() {
		if _, expected := slices.BinarySearch(names, entry.Path); !expected {
			p.fail(entry.Path, "it does not belong there")
		}
	}
}
