package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/random"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

// fakeStore fails as it is told to, and logs what was done to it.
type fakeStore struct {
	engine
	answers func() error
	imports []func(context.Context, io.Reader) error
	holds   bool
	// forgets makes an import succeed without the image.
	forgets bool
	log     *[]string
}

func (f *fakeStore) ping(context.Context) error {
	if f.answers == nil {
		return nil
	}
	return f.answers()
}

func (f *fakeStore) missing(_ context.Context, images []releaseinfo.Image) ([]string, error) {
	if f.holds {
		return nil, nil
	}
	return tagsOf(images), nil
}

func (f *fakeStore) load(ctx context.Context, r io.Reader, _ []releaseinfo.Image) (err error) {
	*f.log = append(*f.log, "import")
	if len(f.imports) > 0 {
		err, f.imports = f.imports[0](ctx, r), f.imports[1:]
	} else if data := string(value(io.ReadAll(r))); data != "head binary tail" {
		err = errors.New("read " + data)
	}
	f.holds = err == nil && !f.forgets
	return err
}

func (f *fakeStore) rename(context.Context, []releaseinfo.Image) (bool, error) { return false, nil }

func releaseArchives(n *fakenode.Node, tags ...string) []Archive {
	for name, text := range map[string]string{installtree.ImagesHeadName: "head ", "binary": "binary ", installtree.ImagesTailName: "tail"} {
		n.Write("/slot/"+name, text)
	}
	return OfRelease(&releaseinfo.Platform{Images: []releaseinfo.Image{{Tags: tags}}}, n.Path("/slot"), n.Path("/slot/binary"))
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

func TestLoader(t *testing.T) {
	takes := func(duration time.Duration) func(context.Context, io.Reader) error {
		return func(ctx context.Context, _ io.Reader) error { return pause(ctx, duration) }
	}
	hang := takes(1000 * time.Hour)
	trickle := func(ctx context.Context, r io.Reader) error {
		for pause(ctx, 20*time.Second) == nil {
			if _, err := r.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
				return nil
			}
		}
		return ctx.Err()
	}
	fail := func(context.Context, io.Reader) error { return errors.New("bad layer") }
	type imports = []func(context.Context, io.Reader) error
	for name, each := range map[string]struct {
		store   fakeStore
		options Options
		// state is that of containerd's thread. It is silent for so long, or until it is restarted.
		state    string
		silent   time.Duration
		crashes  bool
		log, err string
		// within bounds the simulated time.
		within time.Duration
	}{
		"imports":                         {log: "import"},
		"leaves what is there":            {store: fakeStore{holds: true}},
		"retries without a restart":       {store: fakeStore{imports: imports{fail}}, log: "import import"},
		"restarts a hung import":          {store: fakeStore{imports: imports{hang}}, state: "S", log: "import restart import", within: time.Minute},
		"restarts only once":              {store: fakeStore{imports: imports{hang, hang, hang}}, state: "T", log: "import restart import", err: "no progress for 30 s"},
		"lets a slow reader finish":       {store: fakeStore{imports: imports{trickle}}, log: "import"},
		"lets a slow disk finish":         {store: fakeStore{imports: imports{takes(5 * time.Minute)}}, state: "D", log: "import"},
		"lets a slow processor finish":    {store: fakeStore{imports: imports{takes(5 * time.Minute)}}, state: "R", log: "import"},
		"gives up on a dead disk":         {store: fakeStore{imports: imports{hang}}, state: "D", log: "import", err: "busy for an hour"},
		"keeps a deadline that is set":    {store: fakeStore{imports: imports{trickle}}, options: Options{Timeout: time.Minute, Attempts: 1}, log: "import", err: "took over 1m0s"},
		"restarts a silent runtime":       {silent: time.Hour, state: "S", log: "restart import", within: time.Minute},
		"waits for one that starts":       {silent: 6 * time.Minute, state: "R", log: "import"},
		"explains one that cannot":        {silent: time.Hour, crashes: true, err: "bad config", within: 10 * time.Second},
		"restarts nothing when told":      {silent: time.Hour, options: Options{NoRestart: true}, err: "containerd does not answer: no answer (tried 4 times)"},
		"gives up":                        {store: fakeStore{imports: imports{fail, fail}}, options: Options{Attempts: 2}, log: "import import", err: "bad layer (tried 2 times)"},
		"believes no import":              {store: fakeStore{forgets: true}, options: Options{Attempts: 1}, log: "import", err: "still lacks example.test/a:1"},
		"stops at a fault that will last": {store: fakeStore{answers: func() error { return machine.Permanent(errors.New("CRI is off")) }}, err: "CRI is off"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, store := fakenode.New(t), &each.store
				n.Write("/proc/7/comm", "containerd\n")
				n.Write("/proc/7/task/8/stat", "8 (containerd) "+each.state+" 1")
				if each.crashes {
					n.RestartContainerd()
					n.Crashes["containerd"] = "bad config"
				}
				start := time.Now()
				// The node's clock passes in polls, and the bubble's in imports.
				waited := func() time.Duration { return n.Clock.Now().Sub(start) + time.Since(start) }
				if store.log = &n.Changes; each.silent > 0 {
					store.answers = func() error {
						if waited() < each.silent && len(n.Changes) == 0 {
							return errors.New("no answer")
						}
						return nil
					}
				}
				loader := &Loader{Options: each.options, runtime: cri.Runtime{Name: cri.Containerd}, store: store, m: n.Machine}
				_, err := loader.Load(t.Context(), releaseArchives(n, "example.test/a:1"))
				log := strings.ReplaceAll(strings.Join(n.Changes, " "), "systemctl restart --no-block containerd.service", "restart")
				if log != each.log || (err == nil) != (each.err == "") || !strings.Contains(fmt.Sprint(err), each.err) {
					t.Errorf("did %q with %v, want %q with %q", log, err, each.log, each.err)
				}
				if each.within > 0 && waited() > each.within {
					t.Errorf("it took %s", waited())
				}
			})
		})
	}
}

func TestTheUnitThatHangsIsRestarted(t *testing.T) {
	for want, docker := range map[string]error{"cri-docker.service": nil, "docker.service": context.DeadlineExceeded} {
		n := fakenode.New(t)
		n.Write("/usr/lib/systemd/system/"+want, "")
		n.Installed["docker"] = func(machine.Command) (string, error) { return "", docker }
		// The fake's CRI is containerd's.
		n.Crashes["containerd"] = ""
		err := value(NewLoader(n.Machine, value(cri.Named("docker")))).Ready(t.Context())
		if err == nil || !slices.Equal(n.Changes, []string{"systemctl restart --no-block " + want}) {
			t.Errorf("%q, %v", n.Changes, err)
		}
	}
}

// withEngine installs a docker or podman that files a loaded image under a name of its own choosing.
func withEngine(n *fakenode.Node, program, id string) {
	listing := ""
	n.Installed[program] = func(command machine.Command) (string, error) {
		switch command.Args[1] {
		case "load":
			listing += "localhost/app:1 " + id + "\n"
		case "tag":
			listing += command.Args[3] + " " + command.Args[2] + "\n"
		}
		return listing, nil
	}
}

func TestPinsAreRetiredWithTheirReleaseAndUnpinnedByTheOperator(t *testing.T) {
	const app = "example.test/app:1"
	for _, runtime := range []string{cri.Containerd, cri.CRIO} {
		n, ctx := fakenode.New(t), t.Context()
		archive := value(fromBytes(t, dockerArchive(value(random.Image(10, 1))), "amd64"))
		withEngine(n, "podman", archive.Images[0].ID)
		loader := value(NewLoader(n.Machine, value(cri.Named(runtime))))
		wantPinned := func(step string, want bool) {
			t.Helper()
			pinned := strings.Contains(fmt.Sprint(n.Pinned())+n.Text("/etc/crio/crio.conf.d/10-hyperkube-pins.conf"), app)
			if loaded := value(loader.Loaded(ctx, []Archive{archive})); pinned != want || loaded != want {
				t.Errorf("%s, %s: pinned %t, loaded %t", runtime, step, pinned, loaded)
			}
		}
		wantPinned("at first", false)
		value(loader.Load(ctx, []Archive{archive}))
		value(0, loader.Retire(ctx, nil))
		wantPinned("the operator's", true)
		if got := fmt.Sprint(value(loader.Unpin(ctx, []string{app, "other"}))); got != "[{"+app+" true} {docker.io/library/other:latest false}]" {
			t.Errorf("%s: %s", runtime, got)
		}
		wantPinned("unpinned", false)

		archive.ofRelease = true
		if value(loader.Load(ctx, []Archive{archive}))[0].Imported {
			t.Errorf("%s: imported twice", runtime)
		}
		if _, err := loader.Unpin(ctx, []string{app}); !strings.Contains(fmt.Sprint(err), "belongs to the release") {
			t.Errorf("%s: %v", runtime, err)
		}
		value(0, loader.Retire(ctx, []Archive{archive}))
		wantPinned("the release's", true)
		value(0, state.ImagesFile.Remove(n.Machine))
		value(0, loader.Retire(ctx, nil))
		wantPinned("of an earlier release that kept no record", false)
	}
}

func TestContainerdIsGivenFullNamesAndThoseByDigest(t *testing.T) {
	n := fakenode.New(t)
	n.Installed["ctr"] = func(command machine.Command) (string, error) { return "", n.Change(command.Args[4:]...) }
	value(0, containerd{m: n.Machine}.load(t.Context(), strings.NewReader(""), []releaseinfo.Image{
		{Tags: []string{"app:1", "example.test/app:1"}, Digest: "sha256:1"},
		{Tags: []string{"example.test/b:1"}, Digest: "sha256:2", ByDigest: []string{"example.test/b@sha256:3"}},
		{Tags: []string{"from-docker-archive:1"}},
	}))
	if want := []string{"import -", "tag --force app:1 docker.io/library/app:1", "tag --force example.test/b:1 example.test/b@sha256:3"}; !slices.Equal(n.Changes, want) {
		t.Errorf("ctr was asked to %q", n.Changes)
	}
}
