package release

import (
	"io"
	"path"

	"hyperpack/internal/component"
	"hyperpack/internal/fstree"
	"hyperpack/internal/index"
	"hyperpack/internal/osimage"
)

const osDir = "os"

// osTargets returns the targets that write the payload in the forms that OS images take.
func osTargets() []target {
	return []target{
		payloadTarget("rootfs", osimage.RootfsName, osimage.Payload.WriteRootfs),
		payloadTarget("sysext", osimage.SysextName, osimage.Payload.WriteSysext),
		payloadTarget("deb", osimage.DebName, osimage.Payload.WriteDeb),
		payloadTarget("rpm", osimage.RPMName, osimage.Payload.WriteRPM),
		{name: "salt", onRequest: true, images: allImages, whole: (*build).writePillar},
		{name: "sysv", onRequest: true, whole: (*build).writeInitScripts},
	}
}

func payloadTarget(name string, fileName func(*index.Release, string) string, write func(osimage.Payload, io.Writer) error) target {
	return target{
		name: name, onRequest: true, needs: []string{component.Kubelet}, images: allImages,
		perPlatform: func(p *platform, out sink) error {
			tree, err := p.payload()
			if err != nil {
				return err
			}
			files := osimage.Payload{Release: &p.header, Arch: p.arch, Tree: tree, Blocks: p.deflated, ScratchDir: p.cache.Scratch()}
			// The tree holds release.json, so it stands for a package's own fields too.
			return out.pack(path.Join(osDir, fileName(&p.header, p.arch)), tree, func(w io.Writer) error { return write(files, w) })
		},
	}
}

func (b *build) writePillar(out sink) error {
	release, err := b.describe(allImages)
	if err != nil {
		return err
	}
	return out.add(fstree.File(path.Join(osDir, osimage.SaltName), 0o644, fstree.Bytes(osimage.SaltPillar(release))))
}

func (b *build) writeInitScripts(out sink) error {
	scripts, err := osimage.InitScripts(&b.header)
	if err != nil {
		return err
	}
	for i := range scripts {
		scripts[i].Path = path.Join(osDir, scripts[i].Path)
	}
	return out.add(scripts...)
}
