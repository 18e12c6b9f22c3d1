package release

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
)

// SignFile puts a signature inside a self-installing file or a delta, in place of any that it has. If it fails, the file is as it was.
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
	if body := io.NewSectionReader(file, 0, size); delta.Is(body) {
		if _, err := delta.Read(body, body); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	} else if _, err := selfinstall.Open(file); err != nil {
		return fmt.Errorf("%s is not a self-installing file or a delta; name one, such as a release's NAME-VERSION-linux-ARCH.run", path)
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
	if err := signedfile.Append(signed, key, hash.Sum(nil)); err != nil {
		return err
	}
	return signed.CloseAtomicallyReplace()
}
