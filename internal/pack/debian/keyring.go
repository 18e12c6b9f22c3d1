package debian

import (
	"bytes"
	"crypto"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// archiveKeys are the public keys in /usr/share/keyrings of Debian's debian-archive-keyring 2025.1.
//
//go:embed keys/*.pgp
var archiveKeys embed.FS

// readKeyring reads binary keys, or any number of armoured blocks. Nil stands for Debian's keys.
func readKeyring(data []byte) (openpgp.EntityList, error) {
	if data == nil {
		names, _ := fs.Glob(archiveKeys, "keys/*")
		for _, name := range names {
			key, _ := archiveKeys.ReadFile(name)
			data = append(data, key...)
		}
	}
	var keys openpgp.EntityList
	var err error
	marker := []byte("-----BEGIN PGP PUBLIC KEY BLOCK-----")
	blocks := bytes.Split(data, marker)[1:]
	if len(blocks) == 0 {
		keys, err = openpgp.ReadKeyRing(bytes.NewReader(data))
	}
	for _, block := range blocks {
		more, blockErr := openpgp.ReadArmoredKeyRing(io.MultiReader(bytes.NewReader(marker), bytes.NewReader(block)))
		keys, err = append(keys, more...), errors.Join(err, blockErr)
	}
	if err == nil && len(keys) == 0 {
		err = errors.New("it holds no key")
	}
	if err != nil {
		return nil, fmt.Errorf("base.keyring is not an OpenPGP keyring (%w); write one with gpg --export", err)
	}
	return keys, nil
}

// signedText returns the text of a clear-signed message that one of the keys has signed.
func signedText(message []byte, keys openpgp.EntityList, now time.Time) ([]byte, error) {
	block, _ := clearsign.Decode(message)
	if block == nil {
		return nil, errors.New("it is not signed")
	}
	signatures, err := io.ReadAll(block.ArmoredSignature.Body)
	if err != nil {
		return nil, fmt.Errorf("its signature is damaged: %w", err)
	}
	failure := errors.New("its signature is not by a trusted key; for an archive with keys of its own, set base.keyring")
	config := &packet.Config{Time: func() time.Time { return now }}
	strong := []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512}
	// Key by key: given a whole ring, the library judges only the first signature whose key it knows.
	for _, key := range keys {
		_, err := openpgp.CheckDetachedSignatureAndHash(openpgp.EntityList{key},
			bytes.NewReader(block.Bytes), bytes.NewReader(signatures), strong, config)
		switch {
		case err == nil:
			return block.Plaintext, nil
		case errors.Is(err, pgperrors.ErrSignatureExpired), errors.Is(err, pgperrors.ErrKeyExpired):
			failure = fmt.Errorf("its signature is not valid at %s (%w); check this machine's clock", now.UTC().Format(time.RFC3339), err)
		case !errors.Is(err, pgperrors.ErrUnknownIssuer):
			failure = fmt.Errorf("its signature is bad: %w", err)
		}
	}
	return nil, failure
}
