package ospackage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/erofs/go-erofs"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// upholdDropIn starts the extension's unit. At boot systemd has planned its jobs before it merges
// extensions, so a link in multi-user.target.wants comes too late.
const upholdDropIn = "[Unit]\nUpholds=" + installtree.StartUnit + "\n"

// SysextVersion returns the extension's version, which os-release(5) wants in lower case.
func SysextVersion(release *releaseinfo.Release) string {
	if release.Product == nil {
		return strings.ToLower(release.Tag)
	}
	return strings.ToLower(release.Tag + "_" + strings.ReplaceAll(release.Product.Version, "+", "_"))
}

// WriteSysext writes a systemd system extension: an EROFS image that is laid over /usr.
func (p Payload) WriteSysext(w io.Writer) error {
	// The binary is static, so any distribution will do.
	identity := fmt.Sprintf("ID=_any\nARCHITECTURE=%s\nEXTENSION_RELOAD_MANAGER=1\nSYSEXT_SCOPE=system\n"+
		"SYSEXT_ID=%s\nSYSEXT_VERSION_ID=%s\n",
		architecture.Of(p.Arch).Systemd, name, SysextVersion(p.Release))
	entries, err := p.with(
		fstree.File("usr/lib/extension-release.d/extension-release."+name, 0o644, fstree.Text(identity)),
		fstree.File(installtree.UnitDir+"/multi-user.target.d/10-"+name+".conf", 0o644, fstree.Text(upholdDropIn)))
	if err != nil {
		return err
	}
	_, err = p.spool(w,
		func(image io.WriteSeeker) error { return p.writeEROFS(image, entries) },
		func(int64) ([]byte, error) { return nil, nil })
	return err
}

func (p Payload) writeEROFS(out io.WriteSeeker, entries []fstree.Entry) error {
	created := p.Release.Created
	image := erofs.Create(out, erofs.WithBuildTime(uint64(created.Unix()), 0), erofs.WithTempDir(p.ScratchDir))
	for _, entry := range entries {
		if err := addToEROFS(image, entry); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", entry.Path, err), image.Close())
		}
		err := errors.Join(image.Chtimes(entry.Path, created, created),
			image.Setxattr(entry.Path, selinuxAttribute, selinuxLabel(entry.Path)))
		if err != nil {
			return errors.Join(err, image.Close())
		}
	}
	return errors.Join(image.Setxattr("/", selinuxAttribute, selinuxLabel("")), image.Close())
}

func addToEROFS(image *erofs.Writer, entry fstree.Entry) error {
	switch entry.Kind {
	case fstree.Directory:
		return image.Mkdir(entry.Path, fs.FileMode(entry.Mode))
	case fstree.SymbolicLink:
		return image.Symlink(entry.Target, entry.Path)
	}
	file, err := image.Create(entry.Path)
	if err != nil {
		return err
	}
	return errors.Join(entry.Content.CopyTo(file), file.Chmod(fs.FileMode(entry.Mode)), file.Close())
}
