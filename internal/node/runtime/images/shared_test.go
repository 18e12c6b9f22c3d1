package images

import (
	"slices"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
)

func TestTheNextReleasesImagesServeUnderKubeadmsNames(t *testing.T) {
	const pause, etcd, app = "a.test/pause:3.10", "a.test/etcd:3.7.0-0", "a.test/app:1"
	n, ctx := fakenode.New(t), t.Context()
	loader := value(NewLoader(n.Machine, value(cri.Named(cri.Containerd))))
	load := func(id string) []Archive {
		n.Images[id] = id
		archives := []Archive{{ofRelease: true, Images: []releaseinfo.Image{{Tags: []string{pause, etcd, app}, ID: id}}}}
		value(loader.Load(ctx, archives))
		return archives
	}
	release := &releaseinfo.Release{Registry: "a.test", Kubeadm: releaseinfo.KubeadmTags{Pause: "3.10", Etcd: "3.7.0-0"}}
	current := load("sha256:A")
	want := func(names ...string) {
		t.Helper()
		if got := value(loader.Unusable(ctx, release, current)); !slices.Equal(got, names) {
			t.Errorf("got %q, want %q", got, names)
		}
	}
	want()
	load("sha256:B")
	want(app)
	// No release has loaded this one.
	n.Images[pause] = "sha256:X"
	delete(n.Images, etcd)
	want(pause, etcd, app)
}
