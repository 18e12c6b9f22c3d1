package debian

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/testkit/debiantest"
)

type notes struct {
	progress.Silent
	mutex sync.Mutex
	text  string
}

func (n *notes) Notef(format string, args ...any) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.text += fmt.Sprintf(format+"\n", args...)
}

type fixture struct {
	*testing.T
	mirror  *debiantest.Mirror
	client  *Client
	request Request
}

func newFixture(t *testing.T) *fixture {
	mirror := debiantest.NewMirror(t,
		debiantest.Package{Name: "tool", Fields: "Depends: libx, liby\n"},
		debiantest.Package{Name: "libx"},
		debiantest.Package{Name: "libx", Version: "1.0-1+deb13u1", Pocket: debiantest.Security, Fields: "Source: x (0.9)\n"},
		debiantest.Package{Name: "liby"},
		debiantest.Package{Name: "liby", Version: "1:0.1", Pocket: debiantest.Updates},
	)
	return &fixture{
		T: t, mirror: mirror,
		client:  &Client{CacheDir: t.TempDir(), Mirror: mirror.URL, Now: debiantest.FirstDate.Add(48 * time.Hour), Fetch: fetch.Client{Backoff: 1}},
		request: Request{Suite: debiantest.Suite, Packages: []string{"tool"}, Keyring: mirror.Keyring, Archs: []string{"amd64"}},
	}
}

func (f *fixture) resolve() *Lock {
	f.Helper()
	lock, err := f.client.Resolve(f.Context(), f.request)
	if err != nil {
		f.Fatal(err)
	}
	return lock
}

func (f *fixture) download(lock *Lock) []Deb {
	f.Helper()
	debs, err := f.client.Download(f.Context(), lock, "amd64")
	if err != nil {
		f.Fatal(err)
	}
	return debs
}

// tamper changes the mirror's answers for paths that contain part.
func (f *fixture) tamper(part string, change func([]byte) []byte) {
	f.mirror.Tamper(func(path string, content []byte) []byte {
		if strings.Contains(path, part) {
			return change(content)
		}
		return content
	})
}

func gone([]byte) []byte         { return nil }
func halve(data []byte) []byte   { return data[:len(data)/2] }
func flipped(data []byte) []byte { data[len(data)/2] ^= 1; return data }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want an error with %q, got %v", want, err)
	}
}

func TestResolveTakesUpdatesAndNamesNoMirror(t *testing.T) {
	f := newFixture(t)
	f.request.Archs = []string{"amd64", "arm64", "ppc64le", "s390x"}
	lock := f.resolve()
	var got []string
	for _, p := range lock.Packages["ppc64le"] {
		got = append(got, strings.Join([]string{p.Name, p.Version, p.Arch, p.Archive, p.Source, p.SourceVersion}, " "))
	}
	want := []string{"libx 1.0-1+deb13u1 ppc64el debian-security x 0.9", "liby 1:0.1 ppc64el debian liby 1:0.1", "tool 1.0-1 ppc64el debian tool 1.0-1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	encoded, _ := json.Marshal(lock)
	if !lock.Date.Equal(debiantest.FirstDate) || len(lock.Packages) != 4 || bytes.Contains(encoded, []byte("127.0.0.1")) {
		t.Errorf("the lock is %s", encoded)
	}
	if err := lock.Satisfies(f.request); err != nil {
		t.Error(err)
	}
}

func TestResolveRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"not by a trusted key":   func(f *fixture) { f.request.Keyring = nil },
		"not an OpenPGP keyring": func(f *fixture) { f.request.Keyring = []byte("words") },
		"holds no key":           func(f *fixture) { f.request.Keyring = []byte{} },
		"signature is bad": func(f *fixture) {
			f.tamper("security/InRelease", func(data []byte) []byte { return bytes.Replace(data, []byte("2025"), []byte("2026"), 1) })
		},
		"it is not signed": func(f *fixture) {
			f.tamper("InRelease", func(data []byte) []byte { return data[bytes.Index(data, []byte("Codename")):] })
		},
		"updates/InRelease: it is not signed": func(f *fixture) { f.tamper("updates/InRelease", halve) },
		`describes "trixie", not trixie-security`: func(f *fixture) {
			var main []byte
			f.tamper("InRelease", func(data []byte) []byte {
				if main == nil {
					main = data
				} else if bytes.Contains(data, []byte("trixie-security")) {
					return main
				}
				return data
			})
		},
		"expired on 2025-09-02": func(f *fixture) {
			f.mirror.ReleaseFields = "Valid-Until: Tue, 2 Sep 2025 00:00:00 +0000\n"
			f.mirror.Publish()
		},
		"check this machine's clock":      func(f *fixture) { f.client.Now = time.Unix(1, 0) },
		"mirror is stale":                 func(f *fixture) { f.request.NotBefore = debiantest.FirstDate.Add(time.Second) },
		"wrong SHA-256":                   func(f *fixture) { f.tamper("binary-amd64", flipped) },
		"check base.suite":                func(f *fixture) { f.request.Suite = "trixy" },
		"not a Debian suite":              func(f *fixture) { f.request.Suite = "../x" },
		"not a Debian package name":       func(f *fixture) { f.request.Packages = []string{"tool=1.0"} },
		`did you mean "tool"`:             func(f *fixture) { f.request.Packages = []string{"tol"} },
		"unsupported architecture":        func(f *fixture) { f.request.Archs = []string{"mips"} },
		"resolved offline":                func(f *fixture) { f.client.Offline = true },
		"no Debian mirror is known":       func(f *fixture) { f.client.Mirror = "" },
		"choose another with --cache-dir": func(f *fixture) { f.client.CacheDir = os.DevNull },
		"not an address":                  func(f *fixture) { f.client.Mirror = "/debian" },
		"connection refused": func(f *fixture) {
			closed := httptest.NewServer(nil)
			closed.Close()
			f.client.Mirror = closed.URL
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			spoil(f)
			_, err := f.client.Resolve(t.Context(), f.request)
			wantError(t, err, want)
		})
	}
}

func TestEitherNameOfAnIndexServes(t *testing.T) {
	for _, missing := range []string{"by-hash", "Packages.gz"} {
		f := newFixture(t)
		f.tamper(missing, gone)
		if got := f.resolve().Packages["amd64"]; len(got) != 3 {
			t.Errorf("without %s: %v", missing, got)
		}
	}
}

func TestAMirrorWithoutSecurityUpdatesIsReported(t *testing.T) {
	f := newFixture(t)
	told := &notes{}
	f.client.Progress = told
	f.tamper("debian-security", gone)
	if sources := f.resolve().Sources; len(sources) != 2 || !strings.Contains(told.text, "no trixie-security") {
		t.Errorf("read %v, and said %q", sources, told.text)
	}
}

func TestAnEntryOfTheHostThatIsNotDebiansIsPassedOver(t *testing.T) {
	f := newFixture(t)
	other := debiantest.NewMirror(t, debiantest.Package{Name: "tool", Version: "9"})
	f.client.Mirror = ""
	f.client.AptSources = fstest.MapFS{"sources.list": {Data: fmt.Appendf(nil,
		"deb %s stable main\ndeb %s bookworm main\ndeb %[2]s-security bookworm-security main\n", other.URL, f.mirror.URL)}}
	if debs := f.download(f.resolve()); len(debs) != 3 || debs[2].Version != "1.0-1" {
		t.Errorf("got %v", debs)
	}
}

func TestTheCacheServesOfflineAndFixesItself(t *testing.T) {
	f := newFixture(t)
	lock := f.resolve()
	debs := f.download(lock)
	good, _ := os.ReadFile(debs[0].File)
	for _, damaged := range [][]byte{flipped(bytes.Clone(good)), halve(good), append(bytes.Clone(good), 0)} {
		before := f.mirror.Requests()
		f.client.Offline = true
		f.download(lock)
		if err := os.WriteFile(debs[0].File, damaged, 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := f.client.Download(t.Context(), lock, "amd64")
		wantError(t, err, "first libx 1.0-1+deb13u1, are missing")
		f.client.Offline = false
		f.download(lock)
		if got, _ := os.ReadFile(debs[0].File); !bytes.Equal(got, good) || f.mirror.Requests() != before+1 {
			t.Errorf("not fixed by exactly one request, but %d", f.mirror.Requests()-before)
		}
	}
}

func TestWrongPackagesNeverEnterTheCache(t *testing.T) {
	for _, test := range []struct {
		want   string
		change func([]byte) []byte
	}{
		{"wrong SHA-256", flipped}, {"wrong SHA-256", halve}, {"lock --update", gone},
		{"too large", func(data []byte) []byte { return append(data, 0) }},
	} {
		f := newFixture(t)
		lock := f.resolve()
		f.client.CacheDir = t.TempDir()
		f.tamper("pool", test.change)
		_, err := f.client.Download(t.Context(), lock, "amd64")
		wantError(t, err, test.want)
		if left, _ := os.ReadDir(f.client.CacheDir); len(left) > 0 {
			t.Errorf("the cache holds %v", left)
		}
		f.mirror.Tamper(nil)
		f.download(lock)
	}
}

func TestAStalledMirrorIsGivenUp(t *testing.T) {
	f := newFixture(t)
	lock := f.resolve()
	stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer stalled.Close()
	f.client.Mirror, f.client.Fetch.Stall = stalled.URL, 10*time.Millisecond
	_, err := f.client.Download(t.Context(), lock, "amd64")
	wantError(t, err, "sent nothing")
}

func TestBuildsShareACache(t *testing.T) {
	f := newFixture(t)
	var builds sync.WaitGroup
	for range 4 {
		builds.Go(func() {
			client := *f.client
			lock, err := client.Resolve(t.Context(), f.request)
			if err == nil {
				_, err = client.Download(t.Context(), lock, "amd64")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	builds.Wait()
	if entries, _ := filepath.Glob(filepath.Join(f.client.CacheDir, "*.deb*")); len(entries) != 3 {
		t.Errorf("the cache holds %v", entries)
	}
}

// serveSnapshot offers the fixture's mirror as the snapshot of one moment.
func (f *fixture) serveSnapshot(stamp string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		archive, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/archive"), "/"+stamp+"/")
		r.URL.Path = archive + "/" + rest
		f.mirror.ServeHTTP(w, r)
	}))
	f.Cleanup(server.Close)
	f.client.Snapshot = server.URL + "/archive"
}

func TestTheSnapshotStandsInForAMirror(t *testing.T) {
	f := newFixture(t)
	f.client.Mirror = ""
	f.serveSnapshot("20250903T120000Z")
	lock := f.resolve()
	f.serveSnapshot("20250901T120000Z")
	if debs := f.download(lock); len(debs) != 3 || len(lock.Sources) != 3 {
		t.Errorf("got %v from %v", debs, lock.Sources)
	}
}

func TestTheSnapshotServesWhatTheMirrorDropped(t *testing.T) {
	f := newFixture(t)
	lock := f.resolve()
	f.client.Mirror = debiantest.NewMirror(t).URL
	f.serveSnapshot("20200101T000000Z")
	_, err := f.client.Download(t.Context(), lock, "amd64")
	wantError(t, err, "lock --update")
	f.serveSnapshot("20250902T120000Z")
	f.download(lock)
}

func TestEditedLocksAreRefused(t *testing.T) {
	f := newFixture(t)
	for want, edit := range map[string]func(*Package){
		"not a path inside": func(p *Package) { p.Path = "pool/../../x.deb" },
		"not a SHA-256":     func(p *Package) { p.SHA256 = "../../etc/passwd" },
		"its size":          func(p *Package) { p.Size = 1 << 50 },
		"its archive":       func(p *Package) { p.Archive = "elsewhere" },
		"built for":         func(p *Package) { p.Arch = "arm64" },
		"not a version":     func(p *Package) { p.Version = "1\n" },
		"package name":      func(p *Package) { p.Name = "../x" },
		"listed twice":      func(p *Package) { p.Name = "tool" },
	} {
		lock := f.resolve()
		edit(&lock.Packages["amd64"][0])
		_, err := f.client.Download(t.Context(), lock, "amd64")
		wantError(t, err, want)
	}
	for want, edit := range map[string]func(*Request){
		"not forky":                func(r *Request) { r.Suite = "forky" },
		"without the package more": func(r *Request) { r.Packages = []string{"tool", "more"} },
		"no longer asked for":      func(r *Request) { r.Packages = nil },
		"packages for arm64":       func(r *Request) { r.Archs = []string{"arm64"} },
	} {
		request := f.request
		edit(&request)
		wantError(t, f.resolve().Satisfies(request), want)
	}
}
