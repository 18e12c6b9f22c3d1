package node

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// publisher returns the file of a new public key, and what makes a bundle that is signed by it.
func publisher(t *testing.T) (keyFile string, publish func(version string) string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		t.Fatal(err)
	}
	return write(t, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), func(version string) string {
		file := bundleOf(t, version)
		data, readErr := os.ReadFile(file)
		list := checksums.List{filepath.Base(file): fmt.Sprintf("%x", sha256.Sum256(data))}.Encode()
		signature, err := checksums.Sign(key, list)
		if err := errors.Join(readErr, err,
			os.WriteFile(filepath.Join(filepath.Dir(file), checksums.FileName), list, 0o644),
			os.WriteFile(filepath.Join(filepath.Dir(file), checksums.SignatureName), signature, 0o644),
		); err != nil {
			t.Fatal(err)
		}
		return file
	}
}

func TestANodeRemembersItsKey(t *testing.T) {
	n := fakenode.New(t)
	n.Delete("/run/containerd")
	ourKey, ours := publisher(t)
	theirKey, theirs := publisher(t)
	answering(n, "", 1, ": wrong key: ", "install", ours("v1.37.1"), "--key", theirKey)
	if n.Exists(state.TrustFile.Path) {
		t.Fatal("a key was remembered from an install that was refused")
	}
	answering(n, "", 0, "now takes only releases signed by", "install", ours("v1.37.1"), "--key", ourKey)

	unsigned := bundleOf(t, "v1.37.2")
	data, _ := os.ReadFile(unsigned)
	answering(n, "", 1, ": wrong key: ", "install", theirs("v1.37.2"))
	answering(n, "", 1, ": no signature: ", "install", unsigned)
	answering(n, "", 1, ": no signature: ", "install", unsigned, fmt.Sprintf("--sha256=%x", sha256.Sum256(data)))
	answering(n, "", 1, "--key: ", "install", unsigned, "--key=")
	if n.Text(installtree.Binary) != treetest.Binary("v1.37.1") {
		t.Fatal("a refused release was installed")
	}
	answering(n, "", 0, "v1.37.2 is installed", "install", ours("v1.37.2"))

	// A spare key is added, and then the first is dropped.
	answering(n, "", 0, "before, it was", "install", ours("v1.37.2"), "--key", ourKey, "--key", theirKey)
	answering(n, "", 0, "v1.37.3 is installed", "install", theirs("v1.37.3"))
	answering(n, "", 0, "before, it was", "install", theirs("v1.37.3"), "--key", theirKey)
	answering(n, "", 1, ": wrong key: ", "install", ours("v1.37.2"))

	answering(n, "", 0, state.TrustFile.Path, "reset", "--yes")
	answering(n, "", 1, ": no signature: ", "install", unsigned)
	n.Delete(state.TrustFile.Path)
	answering(n, "", 0, "v1.37.2 is installed", "install", unsigned)
}

func TestAnImageRemembersItsKey(t *testing.T) {
	root := t.TempDir()
	key, ours := publisher(t)
	wantRun(t, 0, "is installed", "install", ours("v1.37.1"), "--key", key, "--root", root)
	wantRun(t, 1, ": no signature: ", "install", bundleOf(t, "v1.37.2"), "--root", root)
}
