package verify

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"

	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/pack/ospackage"
)

func readEROFS(u *unpacker, r *io.SectionReader) error {
	image, err := erofs.Open(r)
	if err != nil {
		return err
	}
	return u.readFS(image, ".", fs.ModeDir)
}

// readFS is not fs.WalkDir, which would read a folder of any size whole. A folder that holds itself
// runs into the limit on paths.
func (u *unpacker) readFS(image fs.FS, name string, kind fs.FileMode) error {
	if kind == fs.ModeSymlink {
		target, err := fs.ReadLink(image, name)
		if err != nil {
			return err
		}
		return u.add(name, kind, target, 0, nil)
	}
	file, err := image.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := u.add(name, info.Mode(), "", info.Size(), file); err != nil || !info.IsDir() {
		return err
	}
	folder, ok := file.(fs.ReadDirFile)
	if !ok {
		return errors.New(name + " cannot be listed")
	}
	for {
		children, err := folder.ReadDir(64)
		for _, child := range children {
			if child.Name() == "." || child.Name() == ".." || child.Name() == "" || strings.Contains(child.Name(), "/") {
				return errors.New(name + " has an entry whose name is not one")
			} else if err := u.readFS(image, path.Join(name, child.Name()), child.Type()); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || err == nil && len(children) == 0 {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p place) checkSysext(on platform) {
	const identity, dropIn = "usr/lib/extension-release.d/extension-release.hyperkube",
		installtree.UnitDir + "/multi-user.target.d/10-hyperkube.conf"
	p.checkPayload(on, identity, dropIn)
	p.file(dropIn)
	if text, ok := p.readConfig(identity); ok {
		for _, line := range []string{
			"ARCHITECTURE=" + architecture.Of(on.Arch).Systemd,
			"SYSEXT_VERSION_ID=" + ospackage.SysextVersion(p.release),
		} {
			if !slices.Contains(strings.Split(string(text), "\n"), line) {
				p.fail(identity, "it lacks the line %s", line)
			}
		}
	}
}
