package verify

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"pault.ag/go/debian/control"
	"pault.ag/go/debian/deb"

	"hyperpack/internal/lib/fstree"
)

// readAr reads the three members of a .deb.
func readAr(u *unpacker, r *io.SectionReader) error {
	archive, err := deb.LoadAr(r)
	if err != nil {
		return err
	}
	for _, name := range []string{"debian-binary", "control.tar.gz", "data.tar.gz"} {
		member, err := archive.Next()
		if err != nil {
			return fmt.Errorf("it ends before its %s: %w", name, err)
		} else if member.Name != name {
			return fmt.Errorf("it has %q where %s should be", member.Name, name)
		}
		if err := u.add(name, 0o644, "", member.Size, member.Data); err != nil {
			return err
		}
	}
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		return errors.New("there is more data after its end")
	}
	return nil
}

func (p place) checkDeb(on platform) {
	p.says("debian-binary", "2.0")
	p.open("data.tar.gz", tarFormat(gunzip), func(data place) {
		const docs = "usr/share/doc/hyperkube/"
		data.checkPayload(on, docs+"copyright", docs+"changelog.Debian.gz", "usr/share/lintian/overrides/hyperkube")
		p.open("control.tar.gz", tarFormat(gunzip), func(meta place) {
			meta.checkDebIdentity()
			meta.checkMD5Sums(data)
		})
	})
}

// checkDebIdentity goes by the file's name, which has been derived from the index.
func (p place) checkDebIdentity() {
	text, ok := p.readConfig("control")
	if !ok {
		return
	}
	var fields struct{ Package, Version, Architecture string }
	if err := control.Unmarshal(&fields, bytes.NewReader(text)); err != nil {
		p.fail("control", "%v", err)
	} else if have, want := fields.Package+"_"+fields.Version+"_"+fields.Architecture,
		strings.TrimSuffix(path.Base(p.artefact), ".deb"); have != want {
		p.fail("control", "it describes %s instead of %s", have, want)
	}
}

// checkMD5Sums checks the list that `dpkg --verify` goes by.
func (p place) checkMD5Sums(data place) {
	text, ok := p.readConfig("md5sums")
	if !ok {
		return
	}
	var want []string
	for _, entry := range data.entries() {
		if hash := md5.New(); entry.Kind == fstree.Regular && entry.Content.CopyTo(p.interruptible(hash)) == nil {
			want = append(want, fmt.Sprintf("%x  %s", hash.Sum(nil), entry.Path))
		}
	}
	p.sameSet("md5sums", "the line", strings.Split(strings.TrimSpace(string(text)), "\n"), want)
}
