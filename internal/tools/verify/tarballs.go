package verify

import (
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/pack/compile"
)

const tarballRoot = "kubernetes"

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
	for _, c := range p.components() {
		if slices.Contains(c.Tarballs, kind) {
			bin.link(c.Name, compile.Hyperkube)
			names = append(names, c.Name)
		}
	}
	if kind == "server" {
		bin.checkImageArchive(on.allImagesName(), on, on.everyImage())
		names = append(names, on.allImagesName())
		for _, name := range p.imageNames() {
			bin.link(name+".tar", on.allImagesName())
			bin.says(name+tagSuffix, p.release.Tag)
			names = append(names, name+".tar", name+tagSuffix)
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
		names = append(names, name+".tar", name+tagSuffix)
	}
	bin.holdsOnly(names...)
}

// tarballBin checks what every tarball has beside its programs, and returns their folder.
func (p place) tarballBin(kind string) place {
	p.in(tarballRoot).says("version", p.release.Version)
	bin := p.in(tarballRoot).in(kind).in("bin")
	licenses := 0
	for _, entry := range p.entries() {
		if strings.HasPrefix(entry.Path, tarballRoot+"/LICENSES/") && entry.Kind == fstree.Regular {
			licenses++
		} else if entry.Path != tarballRoot+"/version" && !strings.HasPrefix(entry.Path, bin.dir+"/") {
			p.fail(entry.Path, "it does not belong there")
		}
	}
	if licenses == 0 {
		p.in(tarballRoot).fail("LICENSES", "it is missing")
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
