// Package payloadtest makes small payloads and bundles for tests.
package payloadtest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/component"
	"hyperpack/internal/fstree"
	"hyperpack/internal/index"
	"hyperpack/internal/payload"
)

// Binary returns the bytes that stand in for a version's hyperkube.
func Binary(version string) string { return strings.Repeat("binary of "+version+"\n", 100) }

// Release returns a release of these components, or of all of them.
func Release(version string, components ...string) *index.Release {
	if len(components) == 0 {
		for _, c := range component.All() {
			components = append(components, c.Name)
		}
	}
	return &index.Release{
		Format: index.Format, Version: version, Kubernetes: version, Revision: 1, Tag: version, Registry: "registry.test",
		Etcd: "v3.7.0", Kubeadm: index.KubeadmTags{Etcd: "3.7.0-0", Pause: "3.10", CoreDNS: "v1.14.0"}, Components: components,
		Platforms: []index.Platform{{Arch: runtime.GOARCH, BinarySHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(Binary(version))))}},
	}
}

// Tree returns the release's payload.
func Tree(t testing.TB, release *index.Release) *fstree.Tree {
	t.Helper()
	tree, err := payload.Tree(payload.Inputs{
		Release: release, Arch: runtime.GOARCH, Binary: fstree.Text(Binary(release.Version)),
		ImagesHead: fstree.Text("head of " + release.Tag), ImagesTail: fstree.Text("tail of " + release.Tag),
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// Tar returns the entries as a plain tar.
func Tar(t testing.TB, entries []fstree.Entry) []byte {
	t.Helper()
	var plain bytes.Buffer
	if err := fstree.WriteTar(&plain, entries, time.Unix(0, 0)); err != nil {
		t.Fatal(err)
	}
	return plain.Bytes()
}

// Compress turns a plain tar into a bundle.
func Compress(plain []byte) []byte { return zstd.EncodeTo(nil, plain) }

// Bundle returns the release's bundle.
func Bundle(t testing.TB, release *index.Release) []byte {
	t.Helper()
	return Compress(Tar(t, Tree(t, release).Entries()))
}
