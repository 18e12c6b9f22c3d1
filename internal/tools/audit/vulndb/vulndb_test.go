package vulndb_test

import (
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit/vulndb"
)

func TestRanges(t *testing.T) {
	// In events, +V introduces, -V fixes, and =V is the last that is affected.
	for _, test := range []struct{ events, version, want string }{
		{"+0 -1.2.0", "v1.1.9", "v1.2.0"},
		{"+0 -1.2.0", "v1.2.0", "clear"},
		{"+0 -1.2.0", "v1.2.0-rc.1", "v1.2.0"},
		{"+0 -1.10.0", "v1.9.0", "v1.10.0"},
		{"+0 -0.1.0", "v0.0.0-20200101000000-abcdefabcdef", "v0.1.0"},
		{"+0 -0.0.0-20210101000000-abcdefabcdef", "v0.0.0-20220101000000-abcdefabcdef", "clear"},
		{"+0 -20.10.1+incompatible", "v20.10.0+incompatible", "v20.10.1+incompatible"},
		{"+0 -20.10.1", "v20.10.1+incompatible", "clear"},
		{"+0 -1.25.9 +1.26.0-0 -1.26.3", "v1.25.10", "clear"},
		{"+0 -1.25.9 +1.26.0-0 -1.26.3", "v1.26.0-rc.1", "v1.26.3"},
		{"-1.26.3 +1.26.0-0 -1.25.9 +0", "v1.24.0", "v1.25.9"},
		{"+1.0.0 +2.0.0 -2.0.0 -2.1.0", "v1.5.0", "v2.1.0"},
		{"+1.0.0", "v0.9.0", "clear"},
		{"+1.0.0", "v1.0.0", ""},
		{"+1.0.0 =1.0.0", "v1.0.0", ""},
		{"+0 =1.2.0", "v1.2.1", "clear"},
		// What cannot be told is affected.
		{"+0 -latest", "v9.0.0", ""},
		{"-1.0.0", "v9.0.0", ""},
		{"+1.0.0", "", ""},
	} {
		r := vulndb.Range{Type: "SEMVER"}
		for _, e := range strings.Fields(test.events) {
			r.Events = append(r.Events, map[byte]vulndb.Event{'+': {Introduced: e[1:]}, '-': {Fixed: e[1:]}, '=': {LastAffected: e[1:]}}[e[0]])
		}
		got := "clear"
		if ranges := (vulndb.Ranges{r}); ranges.Contain(test.version) {
			got = ranges.FixAfter(test.version)
		}
		if got != test.want {
			t.Errorf("%s in %s: got %q, want %q", test.version, test.events, got, test.want)
		}
	}
	for toolchain, want := range map[string]string{
		"go1.26.8": "v1.26.8", "go1.20": "v1.20.0", "go1.27rc2": "v1.27.0-rc.2", "go1.26.8-X:nodwarf5": "v1.26.8",
		"go1.22.1 X:boringcrypto": "v1.22.1", "devel go1.27-abcdef": "", "go1.27-devel_abcdef": "",
	} {
		if got := vulndb.GoVersion(toolchain); got != want {
			t.Errorf("%s: got %q", toolchain, got)
		}
	}
}

func newFolder(t *testing.T) string {
	withdrawn := vulntest.Advisory("GO-2026-0002", "a.test/m", "")
	withdrawn.Withdrawn = time.Now()
	return vulntest.Write(t, t.TempDir(), vulntest.Advisory("GO-2026-0001", "a.test/m", "1.1.0"), withdrawn)
}

func load(t *testing.T, source string) (*vulndb.DB, error) {
	db, err := vulndb.Open(t.Context(), source, fetch.Client{Attempts: 1})
	if err != nil {
		return nil, err
	}
	return db, db.Load(t.Context(), []vulndb.Query{{Module: "a.test/m", Version: "v1.0.0"}})
}

// serve has only the .json.gz of each file, cut to a size.
func serve(t *testing.T, dir string, cut int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, err := os.ReadFile(filepath.Join(dir, strings.TrimSuffix(r.URL.Path, ".gz")))
		if err != nil || !strings.HasSuffix(r.URL.Path, ".gz") {
			http.NotFound(w, r)
			return
		}
		var packed strings.Builder
		z := gzip.NewWriter(&packed)
		_, _ = z.Write(data)
		_ = z.Close()
		_, _ = w.Write([]byte(packed.String()[:packed.Len()-cut]))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestEveryKindOfSource(t *testing.T) {
	dir := newFolder(t)
	plain := httptest.NewServer(http.StripPrefix("/go", http.FileServer(http.Dir(dir))))
	defer plain.Close()
	for _, source := range []string{dir, "file://" + dir, serve(t, dir, 0), strings.Replace(plain.URL, "//", "//me:secret@", 1) + "/go/"} {
		db, err := load(t, source)
		if err != nil {
			t.Fatal(err)
		}
		if entries := db.Entries("a.test/m"); len(entries) != 1 || entries[0].ID != "GO-2026-0001" ||
			db.Modified.IsZero() || strings.Contains(db.Source, "secret") {
			t.Errorf("%s: got %v from %s of %v", source, entries, db.Source, db.Modified)
		}
	}
}

func TestAnIncompleteDatabaseIsRefused(t *testing.T) {
	const entry, modules = "ID/GO-2026-0001.json", "index/modules.json"
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	sources := map[string]string{
		"unreachable": gone.URL, "no folder": t.TempDir() + "/none", "an empty folder": t.TempDir(), "no name": "",
		"an empty server": serve(t, t.TempDir(), 0), "gzip that is cut short": serve(t, newFolder(t), 4),
	}
	for _, damage := range [][2]string{
		{modules, "[]"}, {modules, "null"}, {modules, `[{"path": "stdlib", "vulns": [{"id": "GO-2000-0001"}]}`},
		{modules, `[{"path": "stdlib", "vulns": [{"id": "GO-2000-0001"}]}]`}, {modules, `[{"path": "stdlib", "vulns": [{"id": "../index/db"}]}]`},
		{"index/db.json", "<html>"}, {"index/db.json", ""}, {"index/vulns.json", "[{"},
		{entry, ""}, {entry, "{}"}, {entry, `{"id": "GO-2026-0001"}`}, {entry, `{"id": "GO-2026-0001", "aff`},
		{entry, `{"id": "GO-2026-0001", "modified": "2020-01-01T00:00:00Z", "affected": [{"package": {"name": "a.test/m"}}]}`},
	} {
		dir := newFolder(t)
		err := os.Remove(filepath.Join(dir, damage[0]))
		if damage[1] != "" {
			err = os.WriteFile(filepath.Join(dir, damage[0]), []byte(damage[1]), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		sources[damage[0]+" as "+damage[1]], sources["served, "+damage[0]+" as "+damage[1]] = dir, serve(t, dir, 0)
	}
	for name, source := range sources {
		if _, err := load(t, source); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestANewDateOverOldListsIsNotBelieved(t *testing.T) {
	dir := newFolder(t)
	if err := os.WriteFile(dir+"/index/db.json", []byte("\ufeff{\"modified\": \"2999-01-01T00:00:00Z\"}\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if db, err := load(t, dir); err != nil || db.Modified.Year() == 2999 {
		t.Errorf("got %+v, %v", db, err)
	}
}
