package spec

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"hyperpack/internal/model/releaseinfo"
)

func TestFormat1IsReadWhole(t *testing.T) {
	got, err := Read("testdata/format1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := &Spec{
		Dir: "testdata", Kubernetes: "v1.37.2", NamesKubernetes: true, Suffix: "acme.1", Revision: 2, Registry: "example.test:5000/k8s",
		Archs:       []string{"amd64", "arm64"},
		Base:        Base{Suite: "bookworm", Packages: []string{"nfs-common"}, Keyring: []byte("not read until packages are locked\n")},
		Bases:       map[string]Source{"kube-scheduler": "scratch", "kube-proxy": "oci:base"},
		ExtraImages: []ExtraImage{{From: "example.test/dns:v1"}, {From: "docker-archive:cni.tar", Name: "example.test/cni:v1"}},
		LogFiles:    map[string]string{"kube-proxy": "/var/log/kube-proxy.log"},
		Args:        map[string][]string{"kube-proxy": {"--v=2"}},
		Addons:      []releaseinfo.Addon{{Name: "tools", Manifest: "apiVersion: v1\nkind: Namespace\nmetadata: {name: tools}\n"}},
		Zstd:        true, ListsComponents: true,
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Spec{}, "Components")); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"kube-scheduler", "kube-proxy", "kubelet"}, got.ComponentNames()); diff != "" {
		t.Error(diff)
	}
}
