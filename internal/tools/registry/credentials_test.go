package registry

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"hyperpack/internal/testkit/registrytest"
)

// logins returns a credential file for pairs of a registry and a password.
func logins(pairs ...string) string {
	var entries []string
	for pair := range slices.Chunk(pairs, 2) {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, pair[0], base64.StdEncoding.EncodeToString([]byte("user:"+pair[1]))))
	}
	return `{"auths": {` + strings.Join(entries, ",\n") + `}}`
}

func TestCredentialFiles(t *testing.T) {
	helpers := t.TempDir()
	wantError(t, os.WriteFile(filepath.Join(helpers, "docker-credential-fake"), []byte("#!/bin/sh\necho '{\"Username\":\"user\",\"Secret\":\"helper\"}'\n"), 0o755))
	t.Setenv("PATH", helpers)
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	files := keychain{
		filepath.Join(helpers, "absent"),
		writeFile(t, ""),
		writeFile(t, logins("https://a.example", "docker")),
		writeFile(t, `{"credHelpers": {"helped.example": "fake"}}`),
		writeFile(t, "\ufeff"+logins("a.example", "second", "b.example", "podman", "b.example/team", "team", "docker.io", "hub")+"\r\n"),
	}
	for repo, want := range map[string]string{
		"a.example/app": "docker", "b.example/app": "podman", "b.example/team/app": "team", "b.example/teams/app": "podman",
		"helped.example/app": "helper", "docker.io/me/app": "hub", "b.example:5000/app": "", "c.example/app": "",
	} {
		if got := must(must(files.Resolve(must(name.NewRepository(repo)))).Authorization()).Password; got != want {
			t.Errorf("%s got the password %q, want %q", repo, got, want)
		}
	}
	broken := writeFile(t, "{")
	_, err := keychain{broken}.Resolve(must(name.NewRepository("a.example/app")))
	wantError(t, err, broken, "log in again")
}

func TestRefusedCredentials(t *testing.T) {
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if _, password, _ := r.BasicAuth(); password == "right" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	with := func(text string) error {
		return resolve(t, clientOf(server, Options{AuthFiles: []string{writeFile(t, text)}}), server.Host)
	}
	wantError(t, with(logins(server.Host, "right")))
	wantError(t, with(logins(server.Host, "wrong")), "401", "credentials are wrong")
	wantError(t, with(logins("other.example", "right")), "no credentials", "docker login "+server.Host)
}

// A mount needs a token for both repositories.
func TestTokensCoverAMount(t *testing.T) {
	const host = "registry.example"
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		token, from := r.Header.Get("Authorization"), r.URL.Query().Get("from")
		repo, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/")
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": %q}`, strings.Join(r.URL.Query()["scope"], ";"))
		case !strings.Contains(token, ":"+repo+":push") || from != "" && !strings.Contains(token, ":"+from+":pull"):
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	c := clientOf(server, Options{PlainHTTP: []string{host}})
	first, second := must(name.NewRepository(host+"/first")), must(name.NewRepository(host+"/second"))
	upload := Upload{Blob: blobOf([]byte("layer")), To: first, Advance: func(int64) {}}
	must(c.PutBlob(t.Context(), upload))
	if upload.To, upload.From = second, &first; !must(c.PutBlob(t.Context(), upload)) {
		t.Error("the blob was uploaded again")
	}
}
