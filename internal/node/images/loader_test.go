package images

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/host"
)

// fakeStore fails as it is told to, and logs what was done to it.
type fakeStore struct {
	down    error
	imports []func(context.Context) error
	holds   bool
	// forgets makes an import succeed without the image.
	forgets bool
	log     []string
	read    string
}

func (f *fakeStore) ping(context.Context) error { return f.down }

func (f *fakeStore) missing(_ context.Context, images []releaseinfo.Image) ([]string, error) {
	if f.holds {
		return nil, nil
	}
	return tagsOf(images), nil
}

func (f *fakeStore) load(ctx context.Context, r io.Reader, _ []releaseinfo.Image) error {
	f.log = append(f.log, "import")
	if len(f.imports) > 0 {
		next := f.imports[0]
		f.imports = f.imports[1:]
		return next(ctx)
	}
	data, err := io.ReadAll(r)
	f.read, f.holds = string(data), !f.forgets
	return err
}

func (f *fakeStore) pin(context.Context, Archive) error {
	f.log = append(f.log, "pin")
	return nil
}

func (f *fakeStore) retire(context.Context, []string) ([]string, error) { return nil, nil }

func TestLoader(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{installtree.ImagesHeadName: "head ", "binary": "binary ", installtree.ImagesTailName: "tail"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	archives := OfRelease(&releaseinfo.Platform{Images: []releaseinfo.Image{{Tags: []string{"example.test/a:1"}}}}, dir, filepath.Join(dir, "binary"))
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	fail := func(context.Context) error { return errors.New("bad layer") }
	type imports = []func(context.Context) error
	for name, each := range map[string]struct {
		store     fakeStore
		noRestart bool
		log, err  string
	}{
		"imports, then pins":         {log: "import pin"},
		"only pins what is there":    {store: fakeStore{holds: true}, log: "pin"},
		"retries without a restart":  {store: fakeStore{imports: imports{fail}}, log: "import import pin"},
		"restarts a hung import":     {store: fakeStore{imports: imports{hang}}, log: "import restart import pin"},
		"restarts a silent runtime":  {store: fakeStore{down: errors.New("no answer")}, log: "restart import pin"},
		"restarts nothing when told": {store: fakeStore{down: errors.New("no answer")}, noRestart: true, err: "containerd does not answer: no answer (tried 2 times)"},
		"gives up":                   {store: fakeStore{imports: imports{fail, fail}}, log: "import import", err: "bad layer (tried 2 times)"},
		"believes no import":         {store: fakeStore{forgets: true}, log: "import pin import pin", err: "still lacks example.test/a:1"},
		"stops at a lasting fault":   {store: fakeStore{down: host.Permanent(errors.New("CRI is off"))}, err: "CRI is off"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := &each.store
			loader := &Loader{
				Options: Options{Wait: time.Millisecond, Timeout: time.Second, Attempts: 2, NoRestart: each.noRestart},
				runtime: cri.Runtime{Name: cri.Containerd}, store: store, lock: host.Lock(t.TempDir()), notef: t.Logf,
				restart: func(context.Context, string) error {
					store.log, store.down = append(store.log, "restart"), nil
					return nil
				},
			}
			results, err := loader.Load(t.Context(), archives)
			if log := strings.Join(store.log, " "); log != each.log {
				t.Errorf("did %q, want %q", log, each.log)
			}
			if each.err != "" {
				if err == nil || !strings.Contains(err.Error(), each.err) {
					t.Errorf("want %q, got %v", each.err, err)
				}
			} else if err != nil {
				t.Error(err)
			} else if imported := strings.Contains(each.log, "import"); results[0].Imported != imported || imported && store.read != "head binary tail" {
				t.Errorf("result %+v after reading %q", results[0], store.read)
			}
		})
	}
}
