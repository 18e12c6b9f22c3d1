package release

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
)

// SignFile puts a signature inside a self-installing file, in place of any that it has. If it fails, the file is as it was.
func SignFile(path string, key *ecdsa.PrivateKey) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	former, size, err := readSignature(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := selfinstall.Open(file); err != nil {
		return fmt.Errorf("%s is not a self-installing file; name a release's NAME-VERSION-linux-ARCH.run", path)
	}
	signed, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer signed.Cleanup() //nolint:errcheck // The error that led to it is the one to report.
	hash := sha256.New()
	if _, err := io.CopyBuffer(io.MultiWriter(signed, hash), io.NewSectionReader(file, 0, size), make([]byte, 256<<10)); err != nil {
		return err
	}
	if former != nil && !former.Signs(hash.Sum(nil)) {
		return fmt.Errorf("%s was changed or damaged after it was signed; fetch or build it again", path)
	}
	signature, err := signedfile.Sign(key, hash.Sum(nil))
	if err != nil {
		return err
	}
	trailer, err := signature.Trailer()
	if err != nil {
		return err
	}
	if _, err := signed.Write(trailer); err != nil {
		return err
	}
	return signed.CloseAtomicallyReplace()
}
