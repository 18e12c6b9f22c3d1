package verify

import (
	"slices"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
)

func (p place) checkSBOMs(on platform) {
	p.checkSBOM(on, releaseinfo.Image{Name: sbom.Programs, Tags: []string{""}})
	p.checkRuntimeSBOM(on)
	p.checkChartSBOMs(on)
	for _, img := range on.Images {
		p.checkSBOM(on, img)
	}
}

func (p place) readSBOM(name string) (*sbom.Claims, bool) {
	data, ok := p.read(name)
	if !ok {
		return nil, false
	}
	claims, err := sbom.Read(data)
	if err != nil {
		p.fail(name, "%v", err)
	}
	return claims, err == nil
}

func (p place) checkSBOM(on platform, subject releaseinfo.Image) {
	name := sbom.Path(subject.Name, on.Arch)
	claims, ok := p.readSBOM(name)
	if !ok {
		return
	}
	if claims.Image != subject.Tags[0] || claims.ImageID != subject.ID {
		p.fail(name, "it describes the image %q with the ID %q, instead of %q with %q",
			claims.Image, claims.ImageID, subject.Tags[0], subject.ID)
	}
	var programs []string
	for _, program := range claims.Programs {
		programs = append(programs, program.Name)
		p.sameSet(name, "the change", claims.Changes[program.Name], sbom.Changes(p.release, program.Name))
		want := on.BinarySHA256
		if program.Name == compile.Hyperkube {
			p.sameSet(name, "the module", describeModules(program.Modules), describeModules(on.Modules))
		} else {
			want = p.describedSum(on.inBin(program.Name), program.SHA256)
		}
		if program.SHA256 != want {
			p.fail(name, "its %s is not the release's", program.Name)
		}
	}
	main := compile.Hyperkube
	if subject.Name == releaseinfo.PauseImage {
		main = compile.Pause
	} else if slices.Contains(p.release.Separate(), subject.Name) {
		main = subject.Name
	}
	if !slices.Contains(programs, main) {
		p.fail(name, "it lacks the program %s", main)
	}
	// The wrapper comes with debian-iptables, and only with that.
	var have, want []string
	if subject.ID != "" && slices.Contains(programs, compile.IptablesWrapper) {
		want = on.packages()
	}
	for deb, version := range claims.Debian {
		have = append(have, deb+" "+version)
	}
	p.sameSet(name, "the package", have, want)
}

func describeModules(modules []releaseinfo.Module) []string {
	var all []string
	for _, module := range modules {
		all = append(all, module.Path+" "+module.Version)
	}
	return all
}
