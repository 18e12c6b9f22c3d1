package debian

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"hyperpack/internal/testkit/debiantest"
)

func TestAnExpiredIndexIsTakenOnlyForTestingAndAsTheHostsAptWould(t *testing.T) {
	const off = `Acquire::Check-Valid-Until "false";` + "\r\n"
	for _, c := range []struct {
		what, file, conf string
		testing, named   bool
		taken            bool
	}{
		{"apt's check is off", "apt.conf.d/10frozen", off, true, false, true},
		{"a released suite", "apt.conf.d/10frozen", off, false, false, false},
		{"a mirror that the user names", "apt.conf.d/10frozen", off, true, true, false},
		{"no setting", "apt.conf", "", true, false, false},
		{"a comment", "apt.conf", "// " + off + "/*\n" + off + "*/", true, false, false},
		{"turned on again", "apt.conf", off + `Acquire::Check-Valid-Until "true";`, true, false, false},
		{"a file that apt ignores", "apt.conf.d/10frozen.disabled", off, true, false, false},
	} {
		f, said := newFixture(t), &notes{}
		f.mirror.ReleaseFields = "Valid-Until: Tue, 02 Sep 2025 12:00:00 UTC\n"
		f.mirror.Publish()
		f.client.Progress, f.request.Testing = said, c.testing
		f.client.AptSources = fstest.MapFS{"sources.list": {Data: []byte("deb " + f.mirror.URL + " trixie main\n")}, c.file: {Data: []byte(c.conf)}}
		if !c.named {
			f.client.Mirror = ""
		}
		f.request.Packages = []string{"libx"}
		_, err := f.client.Resolve(t.Context(), f.request)
		if c.taken && (err != nil || !strings.Contains(said.text, "has expired")) || !c.taken && (err == nil || !strings.Contains(err.Error(), "it expired")) {
			t.Errorf("%s: %v, after %q", c.what, err, said.text)
		}
	}
}

func TestTestingComesFromTheSnapshotServiceIfTheMirrorLacksIt(t *testing.T) {
	f := newFixture(t)
	f.mirror.Publish(debiantest.Package{Name: "runc", Pocket: debiantest.Testing})
	empty := httptest.NewServer(http.NotFoundHandler())
	defer empty.Close()
	snapshot := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = regexp.MustCompile(`/\d{8}T\d{6}Z`).ReplaceAllString(r.URL.Path, "")
		f.mirror.ServeHTTP(w, r)
	}))
	defer snapshot.Close()
	f.client.Mirror, f.client.Snapshot = empty.URL+"/debian", snapshot.URL
	f.request.Suite, f.request.Testing, f.request.Packages = debiantest.Testing, true, []string{"runc"}
	if debs := f.download(f.resolve()); len(debs) != 1 || debs[0].Name != "runc" {
		t.Errorf("got %v", debs)
	}
}
