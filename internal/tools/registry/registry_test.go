package registry

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/testkit/registrytest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if len(parts) == 0 && err != nil {
		t.Errorf("got the error %v", err)
	}
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one that says %q", err, part)
		}
	}
}

// clientOf returns a client whose every connection goes to the server, whatever host it is for.
func clientOf(server *registrytest.Server, options Options) *Client {
	if options.Backoff == 0 {
		options.Backoff = time.Millisecond
	}
	c := must(New(options))
	c.network.Proxy = nil
	c.network.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Host)
	}
	return c
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	wantError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func blobOf(data []byte) image.Blob {
	descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return image.Blob{Descriptor: descriptor, Open: fstree.Bytes(data).Open}
}

func resolve(t *testing.T, c *Client, host string) error {
	_, err := c.Resolve(t.Context(), must(name.NewTag(host+"/app:v1")))
	return err
}

func TestPlainHTTPBeyondLoopbackNeedsConsent(t *testing.T) {
	server := registrytest.New(t)
	var requests atomic.Int64
	server.SetFault(func(http.ResponseWriter, *http.Request, http.Handler) bool { requests.Add(1); return false })
	for _, host := range []string{"10.1.2.3:5000", "192.168.0.1:5000", "registry.local:5000", "registry.localhost:5000", "registry.example"} {
		requests.Store(0)
		refusing := clientOf(server, Options{PlainHTTP: []string{"other.example"}})
		wantError(t, resolve(t, refusing, host), "--plain-http")
		_, err := remote.Get(must(name.NewTag(host+"/app:v1")), refusing.PullOptions()...)
		if wantError(t, err, "--plain-http"); requests.Load() > 0 {
			t.Errorf("%s was reached without TLS", host)
		}
		wantError(t, resolve(t, clientOf(server, Options{PlainHTTP: []string{host}}), host))
	}
	for _, host := range []string{"localhost:5000", "127.0.0.1:5000", "127.0.0.2:5000", "[::1]:5000"} {
		wantError(t, resolve(t, clientOf(server, Options{}), host))
	}

	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		http.Redirect(w, r, "http://storage.example/x", http.StatusTemporaryRedirect)
		return true
	})
	wantError(t, resolve(t, clientOf(server, Options{}), server.Host), "plain HTTP to storage.example")
}

func TestPrivateCA(t *testing.T) {
	server := registrytest.NewTLS(t)
	wantError(t, resolve(t, clientOf(server, Options{}), server.Host), "--ca-file")
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, text := range []string{certificate, "\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n")} {
		wantError(t, resolve(t, clientOf(server, Options{CAFiles: []string{writeFile(t, text)}}), server.Host))
	}
	_, err := New(Options{CAFiles: []string{writeFile(t, string(server.Certificate().Raw))}})
	wantError(t, err, "PEM")
}

func TestARegistryThatIsNotThereIsNotRetried(t *testing.T) {
	server := registrytest.New(t)
	c := clientOf(server, Options{Notef: func(format string, args ...any) { t.Errorf(format, args...) }})
	c.network.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	wantError(t, resolve(t, c, server.Host), "check the registry's address")
}

func TestRetriesEnd(t *testing.T) {
	server := registrytest.New(t)
	var tries atomic.Int64
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.Path == "/v2/" {
			return false
		}
		tries.Add(1)
		http.Error(w, `{"errors":[{"code":"UNAVAILABLE","message":"maintenance"}]}`, http.StatusServiceUnavailable)
		return true
	})
	c, repo := clientOf(server, Options{Attempts: 3}), must(name.NewRepository(server.Host+"/app"))
	_, err := c.PutBlob(t.Context(), Upload{Blob: blobOf(nil), To: repo})
	wantError(t, err, "503", "maintenance", "tried 3 times")
	_, err = remote.Get(repo.Tag("v1"), c.PullOptions()...)
	if wantError(t, err, "tried 3 times"); tries.Load() != 6 {
		t.Errorf("two requests were tried %d times in all", tries.Load())
	}
}

func TestRetryAfterSetsTheWaitAndCancellingEndsIt(t *testing.T) {
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		w.Header().Set("Retry-After", "42")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	ctx, cancel := context.WithCancel(t.Context())
	notes := make(chan string, 2)
	c := clientOf(server, Options{Notef: func(format string, args ...any) { notes <- fmt.Sprintf(format, args...); cancel() }})
	_, err := c.Resolve(ctx, must(name.NewTag(server.Host+"/app:v1")))
	if note := <-notes; !errors.Is(err, context.Canceled) || !strings.HasSuffix(note, "again in 42s") {
		t.Errorf("got %v after the note %q", err, note)
	}
}

func TestUploadsToAFaultyRegistry(t *testing.T) {
	data := bytes.Repeat([]byte("layer"), 4<<20)
	blob := blobOf(data)
	refuse := func(w http.ResponseWriter, status int, code string) {
		http.Error(w, `{"errors":[{"code":"`+code+`"}]}`, status)
	}
	for kind, fault := range map[string]struct {
		times int64
		do    func(http.ResponseWriter, *http.Request, <-chan struct{})
		want  []string
	}{
		"stalls once": {1, func(_ http.ResponseWriter, _ *http.Request, end <-chan struct{}) { <-end }, nil},
		"stalls":      {9, func(_ http.ResponseWriter, _ *http.Request, end <-chan struct{}) { <-end }, []string{"nothing moved for"}},
		"forgets the upload": {2, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, _ = io.Copy(io.Discard, r.Body)
			refuse(w, http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN")
		}, nil},
		"stores other bytes": {1, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Docker-Content-Digest", digest.FromString("other").String())
			w.WriteHeader(http.StatusCreated)
		}, []string{"changes uploads"}},
		"has a size limit": {9, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, _ = io.Copy(io.Discard, r.Body)
			refuse(w, http.StatusRequestEntityTooLarge, "SIZE_INVALID")
		}, []string{"413", "SIZE_INVALID"}},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := registrytest.New(t)
			var tries, advanced atomic.Int64
			server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				if r.Method != http.MethodPut || tries.Add(1) > fault.times {
					return false
				}
				fault.do(w, r, t.Context().Done())
				return true
			})
			c, repo := clientOf(server, Options{Stall: stall(kind)}), must(name.NewRepository(server.Host+"/app"))
			_, err := c.PutBlob(t.Context(), Upload{Blob: blob, To: repo, Advance: func(n int64) { advanced.Add(n) }})
			wantError(t, err, fault.want...)
			if err == nil && (!must(c.HasBlob(t.Context(), repo, blob)) || advanced.Load() != blob.Size) {
				t.Errorf("the blob is not there, or progress reached %d of %d", advanced.Load(), blob.Size)
			}
		})
	}
}

// stall is short only where a test waits for it, so that a busy machine is not taken for a fault.
func stall(kind string) time.Duration {
	if strings.HasPrefix(kind, "stalls") {
		return 3 * time.Second
	}
	return 0
}

func TestPullsFromAFaultyRegistry(t *testing.T) {
	img := must(random.Image(200_000, 1))
	layer := must(must(img.Layers())[0].Digest())
	// part serves the start of the real answer.
	part := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		r.Header.Del("Range")
		next.ServeHTTP(whole, r)
		w.Header().Set("Content-Length", fmt.Sprint(whole.Body.Len()))
		_, _ = io.CopyN(w, whole.Body, int64(whole.Body.Len()/2))
		w.(http.Flusher).Flush()
	}
	ranged := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(must(io.ReadAll(must(must(img.LayerByDigest(layer)).Compressed())))))
	}
	whole := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Range")
		next.ServeHTTP(w, r)
	}
	hang := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		part(w, r, next)
		<-r.Context().Done()
	}
	serve := func(data []byte) func(http.ResponseWriter, *http.Request, http.Handler) {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write(data) }
	}
	for kind, fault := range map[string]struct {
		path        string
		first, then func(http.ResponseWriter, *http.Request, http.Handler)
		want        []string
	}{
		"cuts a layer":                   {layer.Hex, part, ranged, nil},
		"cuts a layer, and has no Range": {layer.Hex, part, whole, nil},
		"stalls in a layer":              {layer.Hex, hang, ranged, nil},
		"stalls in every manifest":       {"/v1", hang, hang, []string{"nothing moved for"}},
		"cuts a manifest":                {"/v1", part, whole, nil},
		"cuts a layer every time":        {layer.Hex, part, part, []string{"broke off", "tried 6 times"}},
		"resumes with other bytes":       {layer.Hex, part, serve(make([]byte, must(must(img.LayerByDigest(layer)).Size()))), []string{"checksum"}},
		"serves an absurd manifest":      {"/v1", serve(make([]byte, 5<<20)), nil, []string{"larger than 4 MiB"}},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := registrytest.New(t)
			tag := must(name.NewTag(server.Host + "/app:v1"))
			wantError(t, remote.Write(tag, img))
			var tries atomic.Int64
			server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
				if !strings.HasSuffix(r.URL.Path, fault.path) {
					return false
				} else if tries.Add(1) == 1 {
					fault.first(w, r, next)
				} else {
					fault.then(w, r, next)
				}
				return true
			})
			wantError(t, pull(clientOf(server, Options{Stall: stall(kind)}), tag, layer), fault.want...)
			if tries.Load() == 0 {
				t.Error("the fault was never met")
			}
		})
	}
}

func pull(c *Client, tag name.Tag, want v1.Hash) error {
	img, err := image.Pull(tag, "amd64", c.PullOptions()...)
	if err != nil {
		return err
	}
	data, err := fstree.Content{Size: img.Layers[0].Size, Open: img.Layers[0].Open}.ReadAll()
	if err == nil && digest.FromBytes(data).String() != want.String() {
		return errors.New("wrong bytes passed")
	}
	return err
}

func TestARegistryThatServesWrongData(t *testing.T) {
	server := registrytest.New(t)
	server.SetFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.Path == "/v2/" || r.Method == http.MethodPut {
			return false
		}
		w.Header().Set("Content-Length", "5")
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusAccepted)
		}
		_, _ = io.WriteString(w, "stale")
		return true
	})
	c, tag, blob := clientOf(server, Options{}), must(name.NewTag(server.Host+"/app:v1")), blobOf([]byte("{}"))
	wantError(t, c.PutManifest(t.Context(), tag, blob), "in its place")
	_, err := c.HasBlob(t.Context(), tag.Context(), blob)
	wantError(t, err, "5 bytes instead of 2")
	_, err = c.PutBlob(t.Context(), Upload{Blob: blob, To: tag.Context()})
	wantError(t, err, "did not say where")
}
