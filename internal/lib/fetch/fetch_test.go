package fetch

import (
	"context"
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
)

const body = "the whole body"

var bodySum = fmt.Sprintf("%x", sha256.Sum256([]byte(body)))

func send(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func truncate(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	send(body[:5])(w, r)
}

func stall(w http.ResponseWriter, r *http.Request) {
	truncate(w, r)
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func endless(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil {
		send(body)(w, r)
	}
}

// serve answers with each handler in turn, and then with the last for ever.
func serve(t *testing.T, handlers ...http.HandlerFunc) (string, *atomic.Int64) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, &requests
}

func TestPassingFaultsAreSurvived(t *testing.T) {
	faults := map[string]http.HandlerFunc{
		"503": status(503), "429": status(429), "truncated": truncate, "stalled": stall, "wrong": send("THE WHOLE BODY"),
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, _ := serve(t, fault, send(body))
			path := filepath.Join(t.TempDir(), "file")
			var counted int64
			request := Request{URL: address, MaxSize: 100, SHA256: strings.ToUpper(bodySum), Advance: func(n int64) { counted += n }}
			if err := (Client{Backoff: 1, Stall: time.Second}).File(t.Context(), request, path); err != nil {
				t.Fatal(err)
			}
			if got, _ := os.ReadFile(path); string(got) != body || counted != int64(len(body)) {
				t.Errorf("got %q, counted as %d bytes", got, counted)
			}
		})
	}
}

func TestLastingFaultsLeaveTheOldFileAndNameNoSecret(t *testing.T) {
	for want, test := range map[string]struct {
		fault    http.HandlerFunc
		requests int64
	}{
		"not found":             {status(404), 1},
		"403 Forbidden":         {status(403), 1},
		"the limit is 100":      {endless, 1},
		"too large":             {send(strings.Repeat("x", 101)), 1},
		"wrong SHA-256":         {send("other"), 2},
		"sent nothing for 1s":   {stall, 2},
		"500 Internal":          {status(500), 4},
		"broke off after 5 byt": {truncate, 4},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			address, requests := serve(t, test.fault)
			address = strings.Replace(address, "//", "//secret:secret@", 1) + "/file?token=secret"
			path := filepath.Join(t.TempDir(), "file")
			if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
				t.Fatal(err)
			}
			err := Client{Backoff: 1, Stall: time.Second}.File(t.Context(), Request{URL: address, MaxSize: 100, SHA256: bodySum}, path)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got error %v", err)
			}
			left, _ := os.ReadDir(filepath.Dir(path))
			if got, _ := os.ReadFile(path); string(got) != "old" || len(left) != 1 || requests.Load() != test.requests {
				t.Errorf("after %d requests the file holds %q, among %v", requests.Load(), got, left)
			}
		})
	}
}

func TestUnusableAddressesNameNoSecret(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, address := range []string{closed.URL + "/?secret", "ftp://a:secret@127.0.0.1/", "http://a:secret/@127.0.0.1", "a:secret@127.0.0.1"} {
		_, err := Client{Backoff: 1}.Bytes(t.Context(), Request{URL: address, MaxSize: 1})
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got error %v", address, err)
		}
	}
}

func TestRetryAfterIsHonouredUntilCancelled(t *testing.T) {
	for value, want := range map[string]string{"7": "7s", "Thu, 01 Jan 2026 00:00:09 GMT": "9s", "86400": "30s", "soon": "250ms"} {
		address, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Thu, 01 Jan 2026 00:00:00 GMT")
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		ctx, cancel := context.WithCancel(t.Context())
		var note string
		client := Client{Notef: func(format string, args ...any) { note = fmt.Sprintf(format, args...); cancel() }}
		_, err := client.Bytes(ctx, Request{URL: address, MaxSize: 1})
		if !errors.Is(err, context.Canceled) || !strings.HasSuffix(note, "again in "+want) {
			t.Errorf("Retry-After %s: noted %q, then %v", value, note, err)
		}
	}
}
