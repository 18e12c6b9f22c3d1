package release

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/pack/compile"
)

// installerTarget is a default one only with the runtime or a product, when the file is what a site gets.
const installerTarget = "installer"

// writeInstaller writes the self-installing file, which ends in the very bytes of the bundle.
func (p *platform) writeInstaller(out sink) error {
	stub, compiled := p.programs.Files[compile.InstallerStub]
	if !compiled {
		return errors.New("the target " + installerTarget + " needs " + compile.InstallerStub +
			", which the --prebuilt folder is too old to have; compile without --prebuilt")
	}
	tree, err := p.payload()
	if err != nil {
		return err
	}
	recipe, err := fstree.Fingerprint(tree.Entries(), p.header.Created)
	if err != nil {
		return err
	}
	file := releaseinfo.File{Path: artefact.Installer(p.arch), Target: out.target}
	return p.out.Generate(file, 0o755, []string{p.toolID, file.Path, recipe, stub.SHA256}, func(w io.Writer) error {
		program, err := stub.ReadAll()
		if err != nil {
			return err
		}
		sum, err := hex.DecodeString(p.binary().SHA256)
		if err != nil {
			return err
		}
		if err := selfinstall.WriteHead(w, program, [sha256.Size]byte(sum)); err != nil {
			return err
		}
		return p.writePayload(w, tree)
	})
}
