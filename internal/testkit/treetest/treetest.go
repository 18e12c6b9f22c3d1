// Package treetest makes small payloads and bundles for tests.
package treetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
)

// Binary returns the bytes that stand in for a version's hyperkube.
func Binary(version string) string { return strings.Repeat("binary of "+version+"\n", 100) }

// Release returns a release of these components, or of all of them.
func Release(version string, components ...string) *releaseinfo.Release {
	if len(components) == 0 {
		for _, c := range component.All() {
			components = append(components, c.Name)
		}
	}
	row, _ := minor.Of(version)
	return &releaseinfo.Release{
		OldestContainerd: row.Containerd,
		Format:           releaseinfo.Format, Version: version, Kubernetes: version, Revision: 1, Tag: version, Registry: "registry.test",
		Etcd: "v3.7.0", Kubeadm: releaseinfo.KubeadmTags{Etcd: "3.7.0-0", Pause: "3.10", CoreDNS: "v1.14.0"}, Components: components,
		Platforms: []releaseinfo.Platform{{Arch: runtime.GOARCH, BinarySHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(Binary(version))))}},
	}
}

// Tree returns the release's payload.
func Tree(t testing.TB, release *releaseinfo.Release) *fstree.Tree {
	t.Helper()
	var extras []fstree.Content
	for _, image := range release.Platforms[0].ExtraImages {
		extras = append(extras, fstree.Text("archive of "+image.Name))
	}
	tree, err := installtree.Tree(installtree.Inputs{
		Release: release, Arch: runtime.GOARCH, Binary: fstree.Text(Binary(release.Version)),
		ImagesHead: fstree.Text("head of " + release.Tag), ImagesTail: fstree.Text("tail of " + release.Tag), ExtraImages: extras,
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
func Bundle(t testing.TB, release *releaseinfo.Release) []byte {
	t.Helper()
	return Compress(Tar(t, Tree(t, release).Entries()))
}
