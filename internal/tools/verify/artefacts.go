package verify

import (
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/ocilayout"
)

// artefacts returns the checks of every target that the index lists a file of. Each asks for the
// files that its target always has, so one that was dropped from the lists as well is still missed.
func (v *verifier) artefacts() []job {
	var targets []string
	for _, file := range v.release.Files {
		targets = append(targets, file.Target)
	}
	slices.Sort(targets)
	var jobs []job
	for _, target := range slices.Compact(targets) {
		before := len(jobs)
		jobs = append(jobs, v.wholeJobs(target)...)
		for i := range v.release.Platforms {
			jobs = append(jobs, v.platformJobs(target, platform{&v.release.Platforms[i]})...)
		}
		if len(jobs) == before {
			v.note("this hyperpack does not know the target %q, so only the sums of its files were checked", target)
		}
	}
	return jobs
}

func (v *verifier) wholeJobs(target string) []job {
	top := v.folder
	switch target {
	case "oci":
		return []job{{ocilayout.Dir, top.in(ocilayout.Dir).checkLayout}}
	case "config":
		return []job{
			{"manifests", top.checkConfig},
			v.archiveJob(artefact.ManifestsTarball, tarFormat(gunzip), func(p place) {
				p.in(artefact.TarballRoot).checkConfig()
			}),
		}
	case "charts":
		return []job{{"charts", top.checkCharts}}
	case "salt":
		return []job{{artefact.SaltPillar, top.checkPillar}}
	case "sysv":
		return []job{{path.Join(artefact.OSDir, "init.d"), top.in(artefact.OSDir).in("init.d").checkInitScripts}}
	}
	return nil
}

func (v *verifier) platformJobs(target string, on platform) []job {
	bin := v.folder.in(releaseinfo.BinDir(on.Arch))
	var j job
	switch group, name, _ := strings.Cut(target, "/"); group {
	case "bin":
		j = job{bin.dir, func() {
			bin.checkBin(on)
			v.checkRuntimeBin(on)
		}}
	case "image":
		j = job{path.Join(bin.dir, artefact.ImageArchive(name)), func() { bin.checkImageWithTag(on, name) }}
	case "images":
		j = job{artefact.AllImages(on.Arch), func() { v.folder.checkImageArchive(artefact.AllImages(on.Arch), on, on.everyImage()) }}
	case "tarball":
		j = v.archiveJob(artefact.Tarball(name, on.Arch), tarFormat(gunzip), func(p place) { p.checkTarball(on, name) })
	case "kind":
		j = v.archiveJob(artefact.KindTarball(on.Arch), tarFormat(gunzip), func(p place) { p.checkKindTarball(on) })
	case "audit":
		j = job{artefact.Imports(on.Arch), func() { v.folder.checkImports(on) }}
	case "sbom":
		j = job{artefact.SBOMDir, func() { v.folder.checkSBOMs(on) }}
	case "bundle":
		j = v.archiveJob(artefact.Bundle(on.Arch), tarFormat(unzstd), func(p place) { p.checkPayload(on) })
	case "installer":
		j = job{artefact.Installer(on.Arch), func() { v.checkInstaller(on); v.checkProductFile(on) }}
	case "rootfs":
		j = v.archiveJob(artefact.Rootfs(v.release, on.Arch), tarFormat(gunzip), func(p place) { p.checkPayload(on) })
	case "sysext":
		j = v.archiveJob(artefact.Sysext(v.release, on.Arch), readEROFS, func(p place) { p.checkSysext(on) })
	case "deb":
		j = v.archiveJob(artefact.Deb(v.release, on.Arch), readAr, func(p place) { p.checkDeb(on) })
	case "rpm":
		name := artefact.RPM(v.release, on.Arch)
		j = v.archiveJob(name, rpmFormat(path.Base(name)), func(p place) { p.checkPayload(on) })
	default:
		return nil
	}
	return []job{j}
}

func (v *verifier) archiveJob(name string, read format, check func(place)) job {
	return job{name, func() { v.folder.open(name, read, check) }}
}

// platform is what the index says of one architecture.
type platform struct{ *releaseinfo.Platform }

// inBin returns the path of one of this platform's programs in the release folder.
func (on platform) inBin(name string) string { return path.Join(releaseinfo.BinDir(on.Arch), name) }
