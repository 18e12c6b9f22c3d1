package kube

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
)

func TestAPodGoesWhereItsNodeSaysFromTheNextRequestOn(t *testing.T) {
	serve := func(name string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(name)) }))
		t.Cleanup(server.Close)
		return server
	}
	m, config := &machine.Machine{Root: t.TempDir(), Connect: rest.HTTPClientFor}, &rest.Config{Host: serve("the cluster's").URL}
	FollowAPIEndpoint(m, config)
	client, err := New(m, config)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"# A heading\r\n" + serve("the node's").Listener.Addr().String() + "\r\n": "the node's",
		"": "the cluster's", "no address\n": "the cluster's",
	} {
		if _, err := m.WriteFile(builtin.APIEndpointFile, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := client.Raw(t.Context(), "/name"); err != nil || string(got) != want {
			t.Errorf("with %q it reached %q: %v", text, got, err)
		}
	}
}
