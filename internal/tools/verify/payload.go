package verify

import (
	"io"
	"path"
	"reflect"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

// checkPayload checks the files that a node installs. A form may have some more of its own.
func (p place) checkPayload(on platform, more ...string) {
	data := p.in(installtree.DataDir)
	p.checkContents(on, more)
	p.checkProgram(installtree.Binary, on, compile.Hyperkube)
	for _, c := range p.release.Rows() {
		if c.HostLink {
			p.in(path.Dir(installtree.Binary)).link(c.Name, path.Base(installtree.Binary))
		}
		if c.CNIPlugin {
			p.in(installtree.CNIDir).link(c.Name, installtree.CNILinkTarget)
		}
	}
	for _, name := range p.release.Separate() {
		data.checkProgram(installtree.ProgramName(name), on, name)
	}
	for _, c := range p.release.Servers() {
		p.in(installtree.UnitDir).checkUnit(c)
	}
	for _, name := range []string{installtree.StartUnit, installtree.ConfigureUnit, installtree.ImagesUnit} {
		p.in(installtree.UnitDir).file(name)
	}
	data.sameAs(installtree.LicensesName, on.inBin(compile.LicensesFile))
	if _, recorded := p.folder.lookup(on.inBin(compile.FlagsFile)); recorded {
		data.sameAs(installtree.FlagsName, on.inBin(compile.FlagsFile))
	}
	data.checkRuntime(on)
	data.checkPayloadCharts(on)
	p.checkPayloadImages(on)
	data.checkExtraImages(on)
}

// checkContents checks what a payload says of itself: its list of files, and its copy of the index.
func (p place) checkContents(on platform, more []string) {
	data := p.in(installtree.DataDir)
	contents, hasContents := data.read(installtree.ContentsName)
	release, hasRelease := data.read(releaseinfo.FileName)
	if !hasContents || !hasRelease {
		return
	}
	described, err := installtree.Describe(contents, release)
	if err != nil {
		data.fail("", "%v", err)
		return
	}
	want := *p.release
	want.Platforms, want.Files, want.Provenance = []releaseinfo.Platform{*on.Platform}, nil, ""
	if described.Release.Tag != want.Tag {
		data.fail(releaseinfo.FileName, "it describes %s, and the release is %s", described.Release.Tag, want.Tag)
	} else if !reflect.DeepEqual(described.Release, &want) {
		data.fail(releaseinfo.FileName, "it differs from the release's own for linux/%s", on.Arch)
	}
	names := append(slices.Clone(more), path.Join(installtree.DataDir, installtree.ContentsName))
	for _, file := range described.Files {
		if names = append(names, file.Path); file.Link != "" {
			p.link(file.Path, file.Link)
		} else if entry, ok := p.file(file.Path); ok && (entry.Content.SHA256 != file.SHA256 || entry.Content.Size != file.Size) {
			p.fail(file.Path, "it is not the file that %s lists", installtree.ContentsName)
		}
	}
	p.holdsOnly(names...)
}

// checkPayloadImages puts the archive of images together as a node's loader does.
func (p place) checkPayloadImages(on platform) {
	var parts []io.Reader
	var size int64
	for _, name := range []string{
		path.Join(installtree.DataDir, installtree.ImagesHeadName),
		installtree.Binary,
		path.Join(installtree.DataDir, installtree.ImagesTailName),
	} {
		entry, ok := p.file(name)
		if !ok {
			return
		}
		part, err := entry.Content.Open()
		if err != nil {
			p.fail(name, "%v", err)
			return
		}
		defer part.Close()
		parts, size = append(parts, part), size+entry.Content.Size
	}
	const name = installtree.ImagesHeadName + " + hyperkube + " + installtree.ImagesTailName
	err := p.unpack(size, func(u *unpacker) error { return u.readTar(io.MultiReader(parts...)) },
		func(tree *fstree.Tree) { p.inside(name, tree).checkArchive(on.wanted(on.Images, false)) })
	if err != nil {
		p.fail(name, "it cannot be unpacked: %v", err)
	}
}
