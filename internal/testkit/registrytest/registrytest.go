// Package registrytest is a registry on loopback whose faults a test chooses.
package registrytest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Fault may answer a request in the registry's place, and then returns true. next is the registry.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler) bool

// Server is go-containerregistry's registry, but with blobs kept apart by repository, as real ones do.
type Server struct {
	*httptest.Server
	// Host is its address without the scheme.
	Host  string
	store http.Handler

	mu     sync.Mutex
	fault  Fault
	held   map[string]bool
	writes []string
}

// New starts a registry that speaks plain HTTP.
func New(t testing.TB) *Server { return start(t, (*httptest.Server).Start) }

// NewTLS starts a registry whose certificate no system trusts.
func NewTLS(t testing.TB) *Server { return start(t, (*httptest.Server).StartTLS) }

func start(t testing.TB, listen func(*httptest.Server)) *Server {
	quiet := log.New(io.Discard, "", 0)
	s := &Server{store: registry.New(registry.Logger(quiet)), held: map[string]bool{}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		fault := s.fault
		s.mu.Unlock()
		if fault == nil || !fault(w, r, http.HandlerFunc(s.serve)) {
			s.serve(w, r)
		}
	}))
	s.Config.ErrorLog = quiet
	listen(s.Server)
	s.Host = s.Listener.Addr().String()
	t.Cleanup(s.Close)
	return s
}

// SetFault replaces the fault; nil ends it.
func (s *Server) SetFault(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// TakeWrites returns what was written since the last call: "upload DIGEST", "mount DIGEST" and
// "manifest REFERENCE".
func (s *Server) TakeWrites() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.writes
	s.writes = nil
	return writes
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	repo, _, isBlob := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/blobs/")
	query, answer := r.URL.Query(), httptest.NewRecorder()
	s.store.ServeHTTP(answer, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stored := r.Method == http.MethodPut && answer.Code == http.StatusCreated; {
	case isBlob && r.Method == http.MethodHead && !s.held[repo+path.Base(r.URL.Path)]:
		answer.Code = http.StatusNotFound
	case query.Has("mount") && s.held[query.Get("from")+query.Get("mount")]:
		answer.Code, s.held[repo+query.Get("mount")] = http.StatusCreated, true
		s.writes = append(s.writes, "mount "+query.Get("mount"))
	case stored && isBlob:
		s.held[repo+query.Get("digest")] = true
		s.writes = append(s.writes, "upload "+query.Get("digest"))
	case stored:
		s.writes = append(s.writes, "manifest "+path.Base(r.URL.Path))
	}
	for key, values := range answer.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// Cut drops the connection of the request that is being handled.
func Cut() { panic(http.ErrAbortHandler) }

// Flaky returns a fault that fails the first try of each distinct request, in these ways by turns:
// 429, 503, a connection cut in the middle of the request, and an answer that is lost.
// seen returns how often each was dealt.
func Flaky() (fault Fault, seen func() [4]int) {
	var mu sync.Mutex
	var counts [4]int
	met := map[string]bool{}
	turns := map[string]int{}
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
			key := r.Method + r.URL.Path + r.URL.Query().Get("mount")
			// Every try of an upload has an address of its own.
			if r.URL.Query().Has("digest") {
				key = r.URL.Query().Get("digest")
			}
			mu.Lock()
			again, turn := met[key], turns[r.Method]%len(counts)
			if met[key] = true; !again {
				turns[r.Method]++
				counts[turn]++
			}
			mu.Unlock()
			switch {
			case again:
				return false
			case turn == 0:
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(http.StatusTooManyRequests)
			case turn == 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case turn == 2:
				_, _ = io.CopyN(io.Discard, r.Body, r.ContentLength/2)
				Cut()
			default:
				next.ServeHTTP(httptest.NewRecorder(), r)
				Cut()
			}
			return true
		}, func() [4]int {
			mu.Lock()
			defer mu.Unlock()
			return counts
		}
}
