package bundle

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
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
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/testkit/treetest"
)

func TestSourceOpensOnlyWhatIsAuthenticated(t *testing.T) {
	content := string(treetest.Bundle(t, treetest.Release("v1.37.2")))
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
			{Source{Location: "good", Policy: trust.Policy{Keys: trust.Keys{&key.PublicKey}}}, ""},
			{Source{Location: "good", SHA256: wrong}, "SHA-256"},
			{Source{Location: "good", SHA256: "abc"}, "64 hex digits"},
			{Source{Location: "good", SHA256: wrong, Policy: trust.Policy{Keys: trust.Keys{&key.PublicKey}}}, "but the signed"},
			{Source{Location: "good", Policy: trust.Policy{Keys: trust.Keys{&other.PublicKey}}}, "signature does not match"},
			{Source{Location: "good", Policy: trust.Policy{Keys: trust.Keys{&other.PublicKey, &key.PublicKey}}}, ""},
			{Source{Location: "swapped", Policy: trust.Policy{Keys: trust.Keys{&key.PublicKey}}}, "SHA-256"},
			{Source{Location: "unlisted", Policy: trust.Policy{Keys: trust.Keys{&key.PublicKey}}}, "does not list unlisted"},
		} {
			source, scratch := each.source, t.TempDir()
			source.Location, source.Client = base+"/"+source.Location, fetch.Client{Backoff: time.Millisecond}
			opened, err := openOne(t, source, scratch)
			if each.want != "" {
				if err == nil || !strings.Contains(err.Error(), each.want) {
					t.Errorf("%s: want %q, got %v", source, each.want, err)
				}
			} else if err != nil {
				t.Errorf("%s: %v", source, err)
			} else {
				if got, _ := io.ReadAll(io.NewSectionReader(opened.File, 0, MaxSize)); string(got) != content {
					t.Errorf("%s: read %q", source, got)
				}
			}
			if litter, _ := os.ReadDir(scratch); len(litter) > 0 {
				t.Errorf("%s left %v", source, litter)
			}
		}
	}
}

// openOne opens a source until the test ends.
func openOne(t *testing.T, source Source, scratch string) (Opened, error) {
	files, err := OpenAll(t.Context(), []Source{source}, scratch)
	if len(files) == 0 {
		return Opened{}, err
	}
	t.Cleanup(func() { files[0].File.Close() })
	return files[0], err
}

func TestAFileThatIsSwappedIsNotInstalled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bundle")
	checked := treetest.Bundle(t, treetest.Release("v1.37.1"))
	if err := os.WriteFile(path, checked, 0o644); err != nil {
		t.Fatal(err)
	}
	opened, err := openOne(t, Source{Location: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(checked))}, "")
	if err != nil {
		t.Fatal(err)
	}
	for name, other := range map[string][]byte{
		"shorter":   treetest.Bundle(t, treetest.Release("v1.37.2", "kubectl")),
		"longer":    treetest.Bundle(t, treetest.Release("v1.37.2+a.suffix.that.makes.it.longer")),
		"cut short": checked[:len(checked)/2],
	} {
		if err := os.WriteFile(path, other, 0o644); err != nil {
			t.Fatal(err)
		}
		if err := opened.Extract(t.Context(), skip); !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		} else if name == "cut short" && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the cause is missing from %v", err)
		}
	}
}

func TestAWritersErrorIsNotBlamedOnTheBundle(t *testing.T) {
	b, err := Verify(t.Context(), bytes.NewReader(treetest.Bundle(t, treetest.Release("v1.37.1"))))
	if err != nil {
		t.Fatal(err)
	}
	own := fmt.Errorf("the disk: %w", io.ErrUnexpectedEOF)
	if err := b.Extract(t.Context(), func(string, io.Reader) error { return own }); !errors.Is(err, own) || errors.Is(err, errChanged) {
		t.Errorf("got %v", err)
	}
}

func TestASignedFileThatIsCutShortSaysSo(t *testing.T) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	sample, err := os.ReadFile("../../../model/delta/testdata/format1.delta")
	var installer bytes.Buffer
	if err := errors.Join(err, selfinstall.WriteHead(&installer, []byte("\x7fELF"), [sha256.Size]byte{})); err != nil {
		t.Fatal(err)
	}
	installer.Write(treetest.Bundle(t, treetest.Release("v1.37.1")))
	for want, body := range map[string][]byte{"the delta is cut short": sample, "a copy that was cut short": installer.Bytes()} {
		signed, digest := bytes.NewBuffer(bytes.Clone(body)), sha256.Sum256(body)
		if err := signedfile.Append(signed, key, digest[:]); err != nil {
			t.Fatal(err)
		}
		for _, size := range []int{len(body) - 100, len(body) - 1, len(body) + 1, signed.Len() - 1} {
			path := filepath.Join(t.TempDir(), "file")
			if err := os.WriteFile(path, signed.Bytes()[:size], 0o644); err != nil {
				t.Fatal(err)
			}
			for _, remembered := range []bool{false, true} {
				source := Source{Location: path, Policy: trust.Policy{Keys: trust.Keys{&key.PublicKey}}, Remembered: remembered}
				if _, err := openOne(t, source, ""); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%d of %d bytes: got %v, want %q", size, signed.Len(), err, want)
				}
			}
		}
	}
}
