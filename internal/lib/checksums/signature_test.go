package checksums

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func keyFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSignAndVerify(t *testing.T) {
	key, other := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := must(ReadPublicKey(keyFile(t, block("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(&key.PublicKey))))))
	sec1 := block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
	data := []byte("the list")
	for name, text := range map[string]string{
		"SEC 1":            sec1,
		"PKCS 8":           block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		"after parameters": block("EC PARAMETERS", []byte{6, 8}) + sec1,
		"Windows":          "\ufeff" + strings.ReplaceAll(sec1, "\n", "\r\n"),
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(sec1, ""), "\x00") + "\x00",
		"indented":         "  " + strings.ReplaceAll(sec1, "\n", "\r  "),
	} {
		signature := must(Sign(must(ReadPrivateKey(keyFile(t, text))), data))
		if err := Verify(public, data, signature); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if Verify(public, data[1:], signature) == nil || Verify(&other.PublicKey, data, signature) == nil || Verify(public, data, signature[1:]) == nil {
			t.Errorf("%s: other data, another key or a cut signature passed", name)
		}
	}
}

func TestUnusableKeysAreRefusedWithAdvice(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := block("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(&key.PublicKey)))
	for name, text := range map[string]string{
		"empty":   "",
		"public":  public,
		"Ed25519": block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))),
	} {
		if _, err := ReadPrivateKey(keyFile(t, text)); err == nil || !strings.Contains(err.Error(), "openssl ecparam") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for want, text := range map[string]string{
		"it is encrypted": block("ENCRYPTED PRIVATE KEY", []byte("secret")),
		"it is cut short": block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))[:100],
	} {
		if _, err := ReadPrivateKey(keyFile(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ReadPublicKey(keyFile(t, block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))))); err == nil || !strings.Contains(err.Error(), "-pubout") {
		t.Errorf("a private key as the public one: got %v", err)
	}
}
