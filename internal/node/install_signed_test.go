package node

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"os"
	"testing"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// signingKey returns a new key, and its public half in PEM form.
func signingKey(t *testing.T) (*ecdsa.PrivateKey, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	public, err := checksums.EncodePublicKey(&key.PublicKey)
	if err != nil {
		t.Fatal(err)
	}
	return key, public
}

// oneFile returns a self-installing file with nothing beside it. With no key it is unsigned.
func oneFile(t *testing.T, version string, key *ecdsa.PrivateKey, trusted ...string) string {
	release := treetest.Release(version)
	release.Trust = trusted
	var file bytes.Buffer
	if err := selfinstall.WriteHead(&file, []byte("\x7fELF"), [sha256.Size]byte{}); err != nil {
		t.Fatal(err)
	}
	if file.Write(treetest.Bundle(t, release)); key != nil {
		digest := sha256.Sum256(file.Bytes())
		signature, signErr := signedfile.Sign(key, digest[:])
		trailer, err := signature.Trailer()
		if err := errors.Join(signErr, err); err != nil {
			t.Fatal(err)
		}
		file.Write(trailer)
	}
	return write(t, file.Bytes())
}

func TestANodeTakesOnlyTheFilesOfTheKeysThatItsReleaseNames(t *testing.T) {
	n := fakenode.New(t)
	n.Delete("/run/containerd")
	first, _ := signingKey(t)
	second, secondPublic := signingKey(t)
	answering(n, "", 0, "now takes only releases signed by", "install", oneFile(t, "v1.37.1", first))

	answering(n, "", 1, ": no signature: ", "install", oneFile(t, "v1.37.1", nil))
	answering(n, "", 1, ": wrong key: ", "install", oneFile(t, "v1.37.2", second, secondPublic))
	// The stub is signed too, and a signature cannot be moved to another release.
	signed, _ := os.ReadFile(oneFile(t, "v1.37.2", first))
	other, _ := os.ReadFile(oneFile(t, "v1.37.3", nil))
	answering(n, "", 1, "after it was signed", "install", write(t, append(other, signed[len(signed)-signedfile.TrailerSize:]...)))
	signed[100]++
	answering(n, "", 1, "after it was signed", "install", write(t, signed))
	if n.Text(installtree.Binary) != treetest.Binary("v1.37.1") {
		t.Fatal("a refused release was installed")
	}

	handOver := oneFile(t, "v1.37.2", first, secondPublic)
	answering(n, "", 0, "before, it was", "install", handOver)
	answering(n, "", 0, "already installed", "install", handOver)
	answering(n, "", 1, ": wrong key: ", "install", oneFile(t, "v1.37.3", first))
	// A rollback does not bring a retired key back.
	answering(n, "", 0, "v1.37.1", "rollback")
	answering(n, "", 1, ": wrong key: ", "install", oneFile(t, "v1.37.3", first))
	answering(n, "", 0, "v1.37.2 is installed", "install", handOver)

	// An installer that stored no keys leaves those that the release names.
	n.Delete(state.TrustFile.Path)
	answering(n, "", 1, ": no signature: ", "install", oneFile(t, "v1.37.3", nil))
	answering(n, "", 0, "v1.37.3 is installed", "install", oneFile(t, "v1.37.3", second))
	answering(n, "", 1, ": wrong key: ", "install", handOver)
}

func TestKeyChecksTheSignatureInside(t *testing.T) {
	root := t.TempDir()
	key, public := signingKey(t)
	spare, sparePublic := signingKey(t)
	file := oneFile(t, "v1.37.1", key, public)
	wantRun(t, 1, ": wrong key: ", "install", file, "--root", root, "--key", write(t, []byte(sparePublic)))
	wantRun(t, 0, "is installed", "install", file, "--root", root, "--key", write(t, []byte(public)), "--key", write(t, []byte(sparePublic)))
	wantRun(t, 0, "is installed", "install", oneFile(t, "v1.37.2", spare), "--root", root)
	wantRun(t, 1, ": wrong key: ", "install", file, "--root", root)
}
