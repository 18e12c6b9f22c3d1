// Package signedfile is the format of a signature inside a file: a trailer of fixed size, which signs all that
// comes before it, the body. The trailer is a skippable zstd frame, so a reader of bundles passes over it.
package signedfile

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
)

const (
	// Format is the format number that this program writes, and the only one that it reads.
	Format = 1
	// TrailerSize is the same in every format, as is the trailer's start up to the format number.
	TrailerSize = 1024

	// start is the frame's magic number and its length, and then text that sed can read.
	start  = "\x5b\x2a\x4d\x18" + "\xf8\x03\x00\x00" + "\nhyperkube signature "
	fields = "%d\nkey %s\nsignature %s\n"
)

// Signature is a signature of a body's SHA-256, and the key that is said to have made it.
type Signature struct {
	Key *ecdsa.PublicKey
	DER []byte
}

// Sign signs a body's SHA-256. The same key and body always give the same signature.
func Sign(key *ecdsa.PrivateKey, digest []byte) (*Signature, error) {
	der, err := key.Sign(nil, digest, crypto.SHA256)
	return &Signature{Key: &key.PublicKey, DER: der}, err
}

// Append writes the trailer that signs a body with this SHA-256.
func Append(w io.Writer, key *ecdsa.PrivateKey, digest []byte) error {
	signature, err := Sign(key, digest)
	if err != nil {
		return err
	}
	trailer, err := signature.Trailer()
	if err != nil {
		return err
	}
	_, err = w.Write(trailer)
	return err
}

// Signs reports whether the signature is of the body with this SHA-256. Whether to trust Key is for the caller to say.
func (s *Signature) Signs(digest []byte) bool { return ecdsa.VerifyASN1(s.Key, digest, s.DER) }

// Trailer returns the bytes that follow the body.
func (s *Signature) Trailer() ([]byte, error) {
	key, err := x509.MarshalPKIXPublicKey(s.Key)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf([]byte(start), fields, Format, base64.StdEncoding.EncodeToString(key), base64.StdEncoding.EncodeToString(s.DER))
	if len(text) > TrailerSize {
		return nil, fmt.Errorf("the key and the signature take more than %d bytes", TrailerSize)
	}
	return append(text, bytes.Repeat([]byte("\n"), TrailerSize-len(text))...), nil
}

var errDamaged = errors.New("the signature at the file's end is damaged; fetch the file again")

// Read returns the signature of a file of this size, and the size of its body. An unsigned file is all body.
func Read(file io.ReaderAt, size int64) (_ *Signature, body int64, _ error) {
	if size < TrailerSize {
		return nil, size, nil
	}
	trailer := make([]byte, TrailerSize)
	if _, err := io.ReadFull(io.NewSectionReader(file, size-TrailerSize, TrailerSize), trailer); err != nil {
		return nil, 0, err
	}
	text, signed := bytes.CutPrefix(trailer, []byte(start))
	if !signed {
		return nil, size, nil
	}
	var format int
	var encodedKey, encodedSignature string
	scanned, _ := fmt.Sscanf(string(text), fields, &format, &encodedKey, &encodedSignature)
	if scanned > 0 && format > Format {
		return nil, 0, fmt.Errorf("the file's signature has format %d, and this program reads format %d; "+
			"install an earlier release first, or check the file yourself and run it", format, Format)
	}
	// Any fault in the text shows below, where the trailer is encoded again.
	der, _ := base64.StdEncoding.DecodeString(encodedKey)
	parsed, _ := x509.ParsePKIXPublicKey(der)
	key, isECDSA := parsed.(*ecdsa.PublicKey)
	if !isECDSA {
		return nil, 0, errDamaged
	}
	signature := &Signature{Key: key}
	signature.DER, _ = base64.StdEncoding.DecodeString(encodedSignature)
	// Nothing signs the trailer itself, so it may have only one form.
	if again, err := signature.Trailer(); err != nil || !bytes.Equal(again, trailer) {
		return nil, 0, errDamaged
	}
	return signature, size - TrailerSize, nil
}
