package release

import (
	"io"
	"path"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/ospackage"
)

// osTargets returns the targets that write the payload in the forms that OS images take.
func osTargets() []target {
	return []target{
		payloadTarget("rootfs", artefact.Rootfs, ospackage.Payload.WriteRootfs),
		payloadTarget("sysext", artefact.Sysext, ospackage.Payload.WriteSysext),
		payloadTarget("deb", artefact.Deb, ospackage.Payload.WriteDeb),
		payloadTarget("rpm", artefact.RPM, ospackage.Payload.WriteRPM),
		{name: "salt", onRequest: true, images: allImages, whole: (*build).writePillar},
		{name: "sysv", onRequest: true, whole: (*build).writeInitScripts},
	}
}

func payloadTarget(name string, fileName func(*releaseinfo.Release, string) string, write func(ospackage.Payload, io.Writer) error) target {
	return target{
		name: name, onRequest: true, needs: []string{component.Kubelet}, images: allImages,
		perPlatform: func(p *platform, out sink) error {
			tree, err := p.payload()
			if err != nil {
				return err
			}
			files := ospackage.Payload{Release: &p.header, Arch: p.arch, Tree: tree, Blocks: p.deflated, ScratchDir: p.cache.Scratch()}
			if packed, err := p.runtime(); err != nil {
				return err
			} else if packed != nil {
				files.Runtime = &packed.Described
			}
			// The tree holds release.json, so it stands for a package's own fields too.
			return out.pack(fileName(&p.header, p.arch), tree, func(w io.Writer) error { return write(files, w) })
		},
	}
}

func (b *build) writePillar(out sink) error {
	release, err := b.describe(allImages)
	if err != nil {
		return err
	}
	return out.add(fstree.File(artefact.SaltPillar, 0o644, fstree.Bytes(ospackage.SaltPillar(release))))
}

func (b *build) writeInitScripts(out sink) error {
	scripts, err := ospackage.InitScripts(&b.header)
	if err != nil {
		return err
	}
	for i := range scripts {
		scripts[i].Path = path.Join(artefact.OSDir, scripts[i].Path)
	}
	return out.add(scripts...)
}
