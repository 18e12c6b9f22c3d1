package release

import (
	"archive/tar"
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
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
	} else if installer, err := selfinstall.Open(body); err != nil {
		return fmt.Errorf("%s is not a self-installing file or a delta, or is cut short; name one, such as a release's NAME-VERSION-linux-ARCH.run", path)
	} else if former == nil {
		// A former signature is checked below, and tells more.
		if err := checkBundle(installer.Bundle); err != nil {
			return fmt.Errorf("%s is cut short or damaged: %w; fetch or build it again", path, err)
		}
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

// checkBundle compares a bundle's files with its own list, so that a broken copy is not signed.
func checkBundle(bundle io.Reader) error {
	const maxDocument, maxWindow = 16 << 20, 128 << 20
	plain, err := zstd.NewReader(bundle, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	sums := map[string]string{}
	documents := map[string]*bytes.Buffer{delta.ContentsPath: {}, delta.ReleasePath: {}}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name, content, hash := strings.TrimPrefix(header.Name, "./"), io.Reader(entries), sha256.New()
		if document := documents[name]; document != nil {
			content = io.TeeReader(io.LimitReader(entries, maxDocument), document)
		}
		if _, err := io.Copy(hash, content); err != nil {
			return err
		}
		sums[name] = fmt.Sprintf("%x", hash.Sum(nil))
	}
	// The end of the last frame, and any part of a signature, come after the tar's end.
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return err
	}
	description, err := installtree.Describe(documents[delta.ContentsPath].Bytes(), documents[delta.ReleasePath].Bytes())
	if err != nil {
		return err
	}
	for _, file := range description.Files {
		if file.Link == "" && sums[file.Path] != file.SHA256 {
			return fmt.Errorf("%s is missing, or differs from %s", file.Path, installtree.ContentsName)
		}
	}
	return nil
}
