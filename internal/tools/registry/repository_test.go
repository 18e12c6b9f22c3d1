package registry_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"hyperpack/internal/tools/registry"
)

func TestARepositorysPasswordGoesToNoOtherHost(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "storage got %q", r.Header.Get("Authorization"))
	}))
	defer storage.Close()
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			http.Error(w, "log in", http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, storage.URL, http.StatusFound)
	}))
	defer repository.Close()
	file := filepath.Join(t.TempDir(), "config.json")
	logins := fmt.Appendf(nil, `{"auths": {%q: {"auth": "bWU6c2VjcmV0"}}}`, repository.Listener.Addr())
	if err := os.WriteFile(file, logins, 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := registry.New(registry.Options{AuthFiles: []string{file}})
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Transport: client.RepositoryTransport()}).Get(repository.URL + "/index.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != `storage got ""` {
		t.Errorf("got %s, %v", body, err)
	}
}
