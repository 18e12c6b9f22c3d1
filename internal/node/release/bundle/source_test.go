package bundle

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/node/release/trust"
)

func TestSourceOpensOnlyWhatIsVouchedFor(t *testing.T) {
	const content = "the bundle"
	digest, wrong := fmt.Sprintf("%x", sha256.Sum256([]byte(content))), strings.Repeat("0", 64)
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	other, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	list := checksums.List{"good": digest, "swapped": wrong}.Encode()
	signature, err := checksums.Sign(key, list)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, data := range map[string]string{
		"good": content, "swapped": content, "unlisted": content, checksums.FileName: string(list), checksums.SignatureName: string(signature),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(data), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		http.StripPrefix("/v1", http.FileServer(http.Dir(dir))).ServeHTTP(w, r)
	}))
	defer server.Close()

	for _, base := range []string{dir, server.URL + "/v1"} {
		for _, each := range []struct {
			source Source
			want   string
		}{
			{Source{Location: "good", SHA256: strings.ToUpper(digest)}, ""},
			{Source{Location: "good", Keys: trust.Keys{&key.PublicKey}}, ""},
			{Source{Location: "good", SHA256: wrong}, "SHA-256"},
			{Source{Location: "good", SHA256: "abc"}, "64 hex digits"},
			{Source{Location: "good", SHA256: wrong, Keys: trust.Keys{&key.PublicKey}}, "but the signed"},
			{Source{Location: "good", Keys: trust.Keys{&other.PublicKey}}, "signature does not match"},
			{Source{Location: "good", Keys: trust.Keys{&other.PublicKey, &key.PublicKey}}, ""},
			{Source{Location: "swapped", Keys: trust.Keys{&key.PublicKey}}, "SHA-256"},
			{Source{Location: "unlisted", Keys: trust.Keys{&key.PublicKey}}, "does not list unlisted"},
		} {
			source, scratch := each.source, t.TempDir()
			source.Location, source.Client = base+"/"+source.Location, fetch.Client{Backoff: time.Millisecond}
			file, _, err := source.Open(t.Context(), scratch)
			if each.want != "" {
				if err == nil || !strings.Contains(err.Error(), each.want) {
					t.Errorf("%s: want %q, got %v", source, each.want, err)
				}
			} else if err != nil {
				t.Errorf("%s: %v", source, err)
			} else {
				if got, _ := io.ReadAll(io.NewSectionReader(file, 0, 100)); string(got) != content {
					t.Errorf("%s: read %q", source, got)
				}
				file.Close()
			}
			if litter, _ := os.ReadDir(scratch); len(litter) > 0 {
				t.Errorf("%s left %v", source, litter)
			}
		}
	}
}
