package push_test

import (
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	gcr "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/push"
)

// attached has go-containerregistry find what refers to a manifest, and returns each document by its type.
func attached(subject name.Digest) map[string]string {
	documents := map[string]string{}
	for _, d := range must(must(remote.Referrers(subject)).IndexManifest()).Manifests {
		layer := must(must(remote.Image(subject.Context().Digest(d.Digest.String()))).Layers())[0]
		documents[string(must(layer.MediaType()))] = string(must(io.ReadAll(must(layer.Compressed()))))
	}
	return documents
}

func TestReferrersWithAndWithoutTheAPI(t *testing.T) {
	p := releasetest.New(t, "platforms: [linux/amd64, linux/arm64]\ncomponents: [proxy]\ncompression: zstd")
	for _, hasAPI := range []bool{false, true} {
		server, wantTags := registrytest.New(t), 4
		if hasAPI {
			modern := gcr.New(gcr.WithReferrersSupport(true), gcr.Logger(log.New(io.Discard, "", 0)))
			server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool { modern.ServeHTTP(w, r); return true })
			wantTags = 1
			p.Sign()
		}
		c := verifytest.NewCopy(t, p.Build("oci", "sbom"))
		result := must(push.Push(t.Context(), optionsFor(server, c.Dir)))
		proxy := result.Tags[0]
		repo := must(name.NewTag(proxy.Reference)).Context()
		if tags := must(remote.List(repo)); len(tags) != wantTags || len(result.Referrers) != 3*len(result.Tags) {
			t.Errorf("with the API %v, got the tags %v and %+v", hasAPI, tags, result.Referrers)
		}
		for platform, manifest := range proxy.Manifests {
			sbom := string(c.Read(artefact.SBOM("kube-proxy", strings.TrimPrefix(platform, "linux/"))))
			if diff := cmp.Diff(map[string]string{"application/spdx+json": sbom}, attached(repo.Digest(manifest.String()))); diff != "" {
				t.Errorf("%s: %s", platform, diff)
			}
		}
		envelope := must(provenance.Open(c.Read(artefact.Provenance)))
		want := map[string]string{provenance.PayloadType: string(envelope.Payload)}
		if hasAPI {
			want = map[string]string{provenance.BundleType: string(must(envelope.Bundle()))}
		}
		if diff := cmp.Diff(want, attached(repo.Digest(proxy.Digest.String()))); diff != "" {
			t.Error(diff)
		}
		if !slices.ContainsFunc(must(envelope.Statement()).Subjects, func(r provenance.Resource) bool {
			return r.Digest["sha256"] == proxy.Digest.Encoded()
		}) {
			t.Error("the provenance does not name the index that it is attached to")
		}
	}
}

func TestOthersReferrersStayAndASecondPushWritesNothing(t *testing.T) {
	server, p := registrytest.New(t), releasetest.New(t, "components: [proxy]")
	options := optionsFor(server, p.Build("oci", "sbom"))
	options.NoReferrers = true
	first := must(push.Push(t.Context(), options))
	tag := must(name.NewTag(first.Tags[0].Reference))
	theirs := mutate.Subject(must(random.Image(10, 1)), *must(remote.Head(tag))).(v1.Image)
	if err := remote.Write(tag.Context().Digest(must(theirs.Digest()).String()), theirs); err != nil || len(first.Referrers) > 0 {
		t.Fatal(err, first.Referrers)
	}
	options.NoReferrers = false
	must(push.Push(t.Context(), options))
	if documents := attached(tag.Context().Digest(first.Tags[0].Digest.String())); len(documents) != 2 {
		t.Errorf("the index has %d referrers, want theirs and ours", len(documents))
	}
	server.TakeWrites()
	must(push.Push(t.Context(), options))
	if writes := server.TakeWrites(); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}

func TestDocumentsThatCannotBeAttached(t *testing.T) {
	server, dist := registrytest.New(t), releasetest.New(t, "components: [proxy]").Build("oci", "sbom")
	for _, file := range []string{artefact.Provenance, artefact.SBOM("pause", must(releaseinfo.Read(dist)).Platforms[0].Arch)} {
		c := verifytest.NewCopy(t, dist)
		c.Flip(file)
		wantRefusal(t, server, optionsFor(server, c.Dir), file+" is not the file")
		c.Remove(file)
		wantRefusal(t, server, optionsFor(server, c.Dir), "--no-referrers")
	}
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refuses := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/sha256-")
		if refuses {
			w.WriteHeader(http.StatusBadRequest)
		}
		return refuses
	})
	options := optionsFor(server, dist)
	_, err := push.Push(t.Context(), options)
	if tags := must(remote.List(must(name.NewRepository(options.Registry + "/pause")))); err == nil ||
		!strings.Contains(err.Error(), "--no-referrers") || len(tags) > 0 {
		t.Errorf("a registry that refuses gave %v, and has the tags %v", err, tags)
	}
}
