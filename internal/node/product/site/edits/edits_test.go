package edits

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/formattest"
)

func TestWhichCopyWins(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	before, after := noon.Add(-time.Hour), noon.Add(time.Hour)
	old, current, edited := []byte("old"), []byte("current"), []byte("edited")
	record := Record{
		Digest: Digest(current), Node: "editor", Time: noon, Earlier: []string{Digest(old)},
		Copies: map[string]string{"editor": Digest(current), "stale": Digest(old)},
	}
	for name, test := range map[string]struct {
		node string
		copy *Copy
		want []byte
	}{
		"a restore gives a stale copy a new time":        {"stale", &Copy{old, after, false}, current},
		"a stale copy is saved again":                    {"stale", &Copy{old, before, true}, old},
		"a node that was off had the earlier edit":       {"stale", &Copy{edited, before, false}, current},
		"a node that was off had the later edit":         {"stale", &Copy{edited, after, false}, edited},
		"an old file is moved over the one in force":     {"editor", &Copy{old, before, false}, old},
		"a new node brings an old text":                  {"new", &Copy{old, after, false}, current},
		"a node that is upgraded later has a newer file": {"new", &Copy{edited, after, false}, edited},
		"a node that is upgraded later has an older one": {"new", &Copy{edited, before, false}, current},
		"a stale copy is removed":                        {"stale", nil, current},
		"the copy in force is removed":                   {"editor", nil, nil},
	} {
		want := Digest(test.want)
		if test.want == nil {
			want = ""
		}
		if got := record.With(test.node, test.copy, after); got.Digest != want || got.Time.Before(noon) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if moved := record.With("new", &Copy{Text: current}, after).With("editor", nil, after); moved.Digest != record.Digest {
		t.Errorf("a file that was moved to another node: %+v", moved)
	}
}

func newStore(api *fakeapi.Server, node string) Store { return Store{api.Client(), node, time.Now} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestALargeTextOutlivesAConflictAndTheLossOfAPart(t *testing.T) {
	api := fakeapi.For(t)
	raced := false
	api.Intercept = func(r fakeapi.Request) (err error) {
		if r.Verb == "create" && !raced {
			raced = true
			_, err = newStore(api, "other").Report(t.Context(), "b", &Copy{Text: []byte("b")})
		}
		return err
	}
	store, large := newStore(api, "node"), make([]byte, 2<<20)
	_, _ = rand.Read(large)
	result, err := store.Report(t.Context(), "a", &Copy{Text: large})
	must(t, err)
	index, err := store.Index(t.Context())
	must(t, err)
	if parts := strings.Count(strings.Join(api.Paths(), " "), indexName+"-"); len(index.Files) != 2 || parts != 3+1 {
		t.Errorf("%d parts for %+v", parts, index.Files)
	}
	must(t, store.secrets().Remove(t.Context(), result.Parts[1]))
	if _, err := store.Text(t.Context(), result.Record); !errors.Is(err, ErrLost) {
		t.Errorf("with a part missing: %v", err)
	}
	result, err = store.Report(t.Context(), "a", &Copy{Text: large})
	must(t, err)
	if text, err := store.Text(t.Context(), result.Record); err != nil || !bytes.Equal(text, large) {
		t.Errorf("got %d bytes: %v", len(text), err)
	}
}

func TestFormat1(t *testing.T) {
	api := fakeapi.For(t)
	put := func(name, key, file string) []byte {
		data, err := os.ReadFile("testdata/" + file)
		must(t, err)
		api.Put(newSecret(name, key, data))
		return data
	}
	stored := put("hyperkube-site", "index.json", "format1.json")
	put("hyperkube-site-abcdefghijkl", "text.gz", "format1.text.gz")
	store := newStore(api, "node")
	index, err := store.Index(t.Context())
	must(t, err)
	formattest.ReadWhole(t, stored, index)
	if text, err := store.Text(t.Context(), index.Files["addons.d/shop.yaml"]); err != nil || !strings.Contains(string(text), "name: shop") {
		t.Errorf("got %q, %v", text, err)
	}
}
