package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/pack/compile"
)

// checkInstaller checks the program at the start of the self-installing file, and the bundle after it.
func (v *verifier) checkInstaller(on platform) {
	name := artefact.Installer(on.Arch)
	v.folder.open(name, func(u *unpacker, r *io.SectionReader) error {
		file, err := selfinstall.Open(r)
		if err != nil {
			return err
		}
		if hex.EncodeToString(file.BinarySHA256[:]) != on.BinarySHA256 {
			v.folder.fail(name, "its header names another hyperkube than the release's, so it would not run")
		}
		if err := v.checkStub(file.Stub, on); err != nil {
			v.folder.fail(name, "%v", err)
		}
		return unzstd(file.Bundle, u.readTar)
	}, func(p place) { p.checkPayload(on) })
}

func (v *verifier) checkStub(stub *io.SectionReader, on platform) error {
	padded, err := io.ReadAll(stub)
	if err != nil {
		return err
	}
	content := section(bytes.NewReader(padded), 0, int64(len(padded)))
	content.SHA256 = fmt.Sprintf("%x", sha256.Sum256(padded))
	if err := v.inspect(content).check(on); err != nil {
		return err
	}
	original := on.inBin(compile.InstallerStub)
	at := slices.IndexFunc(v.release.Files, func(file releaseinfo.File) bool { return file.Path == original })
	if at < 0 {
		return nil
	}
	size := min(max(v.release.Files[at].Size, 0), content.Size)
	if fmt.Sprintf("%x", sha256.Sum256(padded[:size])) != v.release.Files[at].SHA256 || onlyPadding(bytes.NewReader(padded[size:])) != nil {
		return errors.New("it does not start with the release's " + original)
	}
	return nil
}
