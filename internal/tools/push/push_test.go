package push_test

import (
	"net/http"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/push"
	"hyperpack/internal/tools/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func optionsFor(server *registrytest.Server, dist string) push.Options {
	return push.Options{
		Dir: dist, Release: must(releaseinfo.Read(dist)), Registry: server.Host + "/k8s", Progress: progress.Silent{},
		Client: must(registry.New(registry.Options{Backoff: time.Millisecond})),
	}
}

func wantRefusal(t *testing.T, server *registrytest.Server, options push.Options, want string) {
	t.Helper()
	server.TakeWrites()
	if _, err := push.Push(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
	if writes := server.TakeWrites(); len(writes) > 0 {
		t.Errorf("a refused push wrote %v", writes)
	}
}

// wantPullable has go-containerregistry pull and check all that was pushed.
func wantPullable(t *testing.T, result *push.Result) {
	t.Helper()
	for _, tag := range result.Tags {
		pulled := must(remote.Index(must(name.NewTag(tag.Reference))))
		if err := validate.Index(pulled); err != nil || must(pulled.Digest()).String() != tag.Digest.String() {
			t.Errorf("%s is not %s: %v", tag.Reference, tag.Digest, err)
		}
	}
}

func references(result *push.Result) []string {
	var all []string
	for _, tag := range result.Tags {
		_, below, _ := strings.Cut(tag.Reference, "/k8s/")
		all = append(all, below+" "+string(tag.State))
	}
	return all
}

func TestPushTwice(t *testing.T) {
	server := registrytest.New(t)
	options := optionsFor(server, releasetest.New(t, "platforms: [linux/amd64, linux/arm64]\ncomponents: [proxy, etcd]").Build("oci"))
	options.NoReferrers = true
	result := must(push.Push(t.Context(), options))
	wantPullable(t, result)
	if diff := cmp.Diff([]string{"kube-proxy:v1.37.3 new", "etcd:v1.37.3 new", "hyperkube:v1.37.3 new", "pause:v1.37.3 new"}, references(result)); diff != "" {
		t.Error(diff)
	}
	for _, platform := range options.Release.Platforms {
		if got := result.Tags[0].Manifests["linux/"+platform.Arch]; got.String() != platform.Images[0].Digest {
			t.Errorf("%s has the digest %s, and the release says %s", platform.Arch, got, platform.Images[0].Digest)
		}
	}
	// A platform has three layers and four configs; two of the layers are in three repositories.
	writes := server.TakeWrites()
	uploads := slices.DeleteFunc(slices.Clone(writes), func(write string) bool { return !strings.HasPrefix(write, "upload") })
	if len(uploads) != 14 || result.Uploaded != 14 || result.Mounted != 8 {
		t.Errorf("got %+v after %v", result, writes)
	}
	if tags := writes[len(writes)-4:]; !slices.Equal(tags, slices.Repeat([]string{"manifest v1.37.3"}, 4)) {
		t.Errorf("the tags were not set last: %v", writes)
	}

	again := must(push.Push(t.Context(), options))
	if writes := server.TakeWrites(); len(writes) > 0 || again.Uploaded+again.Mounted > 0 || again.Present != 22 || again.Tags[0].State != push.Unchanged {
		t.Errorf("a second push wrote %v, and gave %+v", writes, again)
	}
}

func TestTagsMoveOnlyByForce(t *testing.T) {
	server, p := registrytest.New(t), releasetest.New(t, "components: [proxy]")
	first := must(push.Push(t.Context(), optionsFor(server, p.Build("oci"))))
	p.SetSpec("components: [proxy]\nimages: {hyperkube: {base: scratch}}")
	options := optionsFor(server, p.Build("oci"))
	wantRefusal(t, server, options, "hyperkube:v1.37.3 is "+first.Tags[1].Digest.String())
	options.Force = true
	moved := must(push.Push(t.Context(), options))
	wantPullable(t, moved)
	if tag := moved.Tags[1]; tag.State != push.Moved || tag.Previous != first.Tags[1].Digest || moved.Tags[0].State != push.Unchanged {
		t.Errorf("got %+v", moved.Tags)
	}
}

func TestATagThatAppearsDuringTheUploadIsLeftAlone(t *testing.T) {
	server := registrytest.New(t)
	options := optionsFor(server, releasetest.New(t, "components: [proxy]").Build("oci"))
	theirs, tag := must(random.Image(10, 1)), must(name.NewTag(options.Registry+"/pause:v1.37.3"))
	server.SetFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
			server.SetFault(nil)
			if err := remote.Write(tag, theirs); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	if _, err := push.Push(t.Context(), options); err == nil || must(remote.Head(tag)).Digest != must(theirs.Digest()) {
		t.Errorf("their tag was moved: %v", err)
	}
}

func publish(reference string) v1.Image {
	img := must(random.Image(100, 1))
	img = must(mutate.ConfigFile(img, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: must(img.ConfigFile()).RootFS}))
	return must(img, remote.Write(must(name.NewTag(reference)), img))
}

func TestKubeadmNamesExtraImagesAndZstd(t *testing.T) {
	server, source := registrytest.New(t), registrytest.New(t)
	dns := publish(source.Host + "/coredns/coredns:v1.14.6")
	spec := "components: [proxy, etcd]\nrevision: 2\ncompression: zstd\nextraImages:\n- " + source.Host + "/coredns/coredns:v1.14.6\n"
	p := releasetest.New(t, spec)
	options := optionsFor(server, p.Build("oci"))
	result := must(push.Push(t.Context(), options))
	options.KubeadmNames = true
	if diff := cmp.Diff([]string{
		"kube-proxy:v1.37.3-r2 unchanged", "kube-proxy:v1.37.3 new", "etcd:v1.37.3-r2 unchanged", "etcd:3.7.0-0 new", "hyperkube:v1.37.3-r2 unchanged",
		"pause:v1.37.3-r2 unchanged", "pause:3.10.2 new", "coredns/coredns:v1.14.6 unchanged", "coredns:v1.14.6 new",
	}, references(must(push.Push(t.Context(), options)))); diff != "" || len(result.Tags) != 5 {
		t.Errorf("after %v: %s", references(result), diff)
	}
	pull := func(reference string) v1.Image {
		return must(remote.Image(must(name.NewTag(options.Registry+reference)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH})))
	}
	if got := must(pull("/coredns:v1.14.6").Digest()); got != must(dns.Digest()) {
		t.Errorf("the extra image's digest changed to %s", got)
	}
	if got := must(pull("/etcd:3.7.0-0").Manifest()).Layers[1].MediaType; got != types.OCILayerZStd {
		t.Errorf("the binary's layer is %s", got)
	}

	publish(source.Host + "/other:v1")
	p.SetSpec(spec + "- {from: '" + source.Host + "/other:v1', name: 'other.example/coredns/coredns:v1.14.6'}")
	wantRefusal(t, server, optionsFor(server, p.Build("oci")), "would both be pushed as")
}

func TestAFlakyRegistryIsSurvived(t *testing.T) {
	server := registrytest.New(t)
	fault, seen := registrytest.Flaky()
	server.SetFault(fault)
	result := must(push.Push(t.Context(), optionsFor(server, releasetest.New(t, "components: [proxy, etcd]").Build("oci"))))
	server.SetFault(nil)
	wantPullable(t, result)
	if counts := seen(); slices.Contains(counts[:], 0) || result.Uploaded != 7 {
		t.Errorf("after the faults %v, got %+v", counts, result)
	}
}

func TestARegistryThatDoesNotMount(t *testing.T) {
	dist := releasetest.New(t, "components: [proxy]").Build("oci")
	for _, refuses := range []bool{false, true} {
		server := registrytest.New(t)
		server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if !r.URL.Query().Has("mount") {
				return false
			} else if r.URL.RawQuery = ""; refuses {
				w.WriteHeader(http.StatusForbidden)
			}
			return refuses
		})
		result := must(push.Push(t.Context(), optionsFor(server, dist)))
		if wantPullable(t, result); result.Mounted != 0 || result.Uploaded != 8 {
			t.Errorf("got %+v", result)
		}
	}
}

func TestADamagedReleaseIsNotPushed(t *testing.T) {
	server, p := registrytest.New(t), releasetest.New(t, "components: [proxy]")
	dist := p.Build("oci")
	for _, blob := range must(filepath.Glob(dist + "/oci/blobs/sha256/*")) {
		c, file := verifytest.NewCopy(t, dist), "oci/blobs/sha256/"+path.Base(blob)
		c.Flip(file)
		wantRefusal(t, server, optionsFor(server, c.Dir), path.Base(blob))
		c.Remove(file)
		wantRefusal(t, server, optionsFor(server, c.Dir), path.Base(blob))
	}
	c := verifytest.NewCopy(t, dist)
	c.Write("oci/index.json", []byte(strings.NewReplacer("/pause:", "/hyperkube:", "/hyperkube:", "/pause:").Replace(string(c.Read("oci/index.json")))))
	wantRefusal(t, server, optionsFor(server, c.Dir), "lacks the image hyperkube")
	p.Options.OutDir = t.TempDir()
	wantRefusal(t, server, optionsFor(server, p.Build("config")), "--only oci")
}

func TestDestination(t *testing.T) {
	for _, c := range []struct{ spec, given, want, refusal string }{
		{"registry.k8s.io", "", "", "say where to push"},
		{"registry.k8s.io", "a.example/k8s/", "a.example/k8s", ""},
		{"own.example/k8s", "", "own.example/k8s", ""},
		{"own.example/k8s", "localhost:5000", "localhost:5000", ""},
		{"own.example", "https://a.example", "", "no https://"},
		{"own.example", "team", "", "HOST[:PORT][/PATH]"},
		{"own.example", "localhost/k8s", "", "a port"},
	} {
		got, err := push.Destination(&releaseinfo.Release{Registry: c.spec}, c.given)
		if got != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
