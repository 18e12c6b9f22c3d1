package checksums

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadPrivateKey reads an unencrypted ECDSA key in either of the PEM forms that openssl writes.
func ReadPrivateKey(path string) (*ecdsa.PrivateKey, error) {
	const advice = "make one with: openssl ecparam -name prime256v1 -genkey -noout -out new-key.pem"
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseKey[*ecdsa.PrivateKey](path, data, "an unencrypted ECDSA private key", advice, func(block *pem.Block) (any, error) {
		if block.Type == "EC PRIVATE KEY" {
			return x509.ParseECPrivateKey(block.Bytes)
		}
		return x509.ParsePKCS8PrivateKey(block.Bytes)
	})
}

// ReadPublicKey reads an ECDSA public key in PEM form.
func ReadPublicKey(path string) (*ecdsa.PublicKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParsePublicKey(path, data)
}

// ParsePublicKey is ReadPublicKey for a file's content. The name is for messages.
func ParsePublicKey(name string, data []byte) (*ecdsa.PublicKey, error) {
	const advice = "derive it with: openssl ec -in key.pem -pubout -out key.pub"
	return parseKey[*ecdsa.PublicKey](name, data, "an ECDSA public key", advice, func(block *pem.Block) (any, error) {
		return x509.ParsePKIXPublicKey(block.Bytes)
	})
}

// EncodePublicKey returns a key in PEM form.
func EncodePublicKey(key *ecdsa.PublicKey) (string, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), err
}

// KeyName is what messages call a key: the start of the SHA-256 of its PKIX form.
func KeyName(key *ecdsa.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key)
	return fmt.Sprintf("%.8x", sha256.Sum256(der))
}

// parseKey tries each PEM block, since openssl may put the curve's parameters before the key.
func parseKey[Key any](path string, data []byte, want, advice string, parse func(*pem.Block) (any, error)) (Key, error) {
	var none Key
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A pasted key may be indented.
	text := regexp.MustCompile(`\s*[\r\n]\s*`).ReplaceAllString(strings.TrimSpace(string(decoded)), "\n")
	for rest := []byte(text); ; {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			// Making a new key would write over this one.
			switch {
			case strings.Contains(text, "ENCRYPTED"):
				advice = "it is encrypted; decrypt it with: openssl ec -in " + path + " -out plain.pem"
			case strings.Count(text, "-----BEGIN") > strings.Count(text, "-----END"):
				advice = "it is cut short; copy it again"
			}
			return none, fmt.Errorf("%s is not %s in PEM form; %s", path, want, advice)
		}
		if parsed, err := parse(block); err == nil {
			if key, ok := parsed.(Key); ok {
				return key, nil
			}
		}
	}
}

// Sign returns the DER signature of data's SHA-256, as `openssl dgst -sha256 -sign` would.
func Sign(key *ecdsa.PrivateKey, data []byte) ([]byte, error) {
	digest := sha256.Sum256(data)
	return ecdsa.SignASN1(rand.Reader, key, digest[:])
}

// Verify checks a signature made by Sign.
func Verify(key *ecdsa.PublicKey, data, signature []byte) error {
	digest := sha256.Sum256(data)
	if !ecdsa.VerifyASN1(key, digest[:], signature) {
		return errors.New("the signature does not match: " + FileName + " was changed, or was signed with another key")
	}
	return nil
}
