package registry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/internal/testkit/registrytest"
)

func TestARepositoryMayBeNamedLikeABlob(t *testing.T) {
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.Path != "/v2/" {
			_, _ = w.Write(make([]byte, 5<<20))
		}
		return true
	})
	_, err := clientOf(server, Options{}).Resolve(t.Context(), must(name.NewTag(server.Host+"/team/blobs/shared:v1")))
	wantError(t, err, "larger than 4 MiB")
}

func TestParametersOfAContentTypeAreIgnored(t *testing.T) {
	server := registrytest.New(t)
	tag, img := must(name.NewTag(server.Host+"/app:v1")), must(random.Image(10, 1))
	platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64"}}
	wantError(t, remote.WriteIndex(tag, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: img, Descriptor: platform})))
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !strings.Contains(r.URL.Path, "/manifests/") {
			return false
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type")+"; charset=utf-8")
		_, _ = answer.Body.WriteTo(w)
		return true
	})
	wantError(t, pull(clientOf(server, Options{}), tag, must(must(img.Layers())[0].Digest())))
}

func TestAnErrorMayHaveOnlyACode(t *testing.T) {
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		http.Error(w, `{"errors":[{"code":"TOOMANYREQUESTS"}]}`, http.StatusTooManyRequests)
		return true
	})
	wantError(t, resolve(t, clientOf(server, Options{Attempts: 1}), server.Host), "TOOMANYREQUESTS")
}
