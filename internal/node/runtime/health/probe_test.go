package health

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"hyperpack/internal/node/host"
)

func TestProbeNamesTheFailingCheck(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]other failed", code)
	}))
	defer server.Close()
	for _, path := range []string{"/200", "/401"} {
		if err := Probe(t.Context(), host.Machine("/", t.Logf), server.URL+path); err != nil {
			t.Error(err)
		}
	}
	if err := Probe(t.Context(), host.Machine("/", t.Logf), server.URL+"/500"); err == nil || !strings.HasSuffix(err.Error(), "Error: etcd failed: reason withheld") {
		t.Error(err)
	}
}
