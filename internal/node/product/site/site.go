// Package site applies the manifests and loads the image archives that an operator puts in the node's folders.
package site

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/state"
)

// AddonDir is where the operator puts manifests.
const AddonDir = component.ConfigDir + "/addons.d"

const (
	// A failure is tried again after a pause that doubles: a kind may yet be defined, or a server start.
	firstPause, longestPause = 5 * time.Second, 10 * time.Minute
	applyLimit               = 5 * time.Minute
	// reviewInterval is how often a control plane with manifests looks for the edits of the others.
	reviewInterval = time.Minute
	// justNow is how long after it was seen that an edit still counts as the latest, whatever the clocks say.
	justNow = 30 * time.Second
)

// watched is a file, with what only this process knows of it.
type watched struct {
	state.SiteFile
	// saved is when it was seen to change. It is zero for a file that was there at the start.
	saved time.Time
	// inForce is the digest of the text that was last applied, and replaced holds the objects of the one before.
	inForce  string
	replaced []manifest.Object
}

// Watcher follows the folders of one node.
type Watcher struct {
	m     *machine.Machine
	files map[string]*watched
	// retry is the content of retryFile, and nextReview when to read the cluster's index.
	retry      string
	nextReview time.Time
	reviewed   bool
}

// NewWatcher returns a watcher that has seen nothing yet.
func NewWatcher(m *machine.Machine) *Watcher { return &Watcher{m: m} }

// Watch applies each file that appears or changes, until the context ends.
func Watch(ctx context.Context, m *machine.Machine) {
	folders := WatchFolders(m, AddonDir, state.ImageDir)
	defer folders.Close()
	for w, told := NewWatcher(m), ""; ; {
		err, pause := w.Sync(ctx), reviewInterval
		if err != nil && err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			m.Notef("%v", err)
		}
		for _, file := range w.files {
			if !file.Done {
				pause = SettleTime
			}
		}
		if err != nil {
			pause = SettleTime
		}
		if folders.Wait(ctx, pause) != nil {
			return
		}
	}
}

// Versions returns the size and time of each file in the folders. It ignores backups, notes and temporary files.
func Versions(m *machine.Machine, dirs ...string) map[string]string {
	found := map[string]string{}
	for _, dir := range dirs {
		for _, file := range m.Glob(dir + "/*") {
			name := strings.ToLower(path.Base(file))
			ignored := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") ||
				slices.Contains([]string{".bak", ".old", ".orig", ".part", ".tmp", ".swp", ".md", ".txt", ".sha256"}, path.Ext(name))
			if info, err := os.Stat(m.Path(file)); err == nil && !ignored {
				found[file] = versionOf(info)
			}
		}
	}
	return found
}

// Sync applies the files that are due. A file is due once it has stayed the same from one call to the next,
// and its writer has closed it.
func (w *Watcher) Sync(ctx context.Context) error {
	node, err := state.Read(w.m)
	if err != nil {
		return err
	}
	before, err := state.SiteFiles.Read(w.m)
	if err != nil {
		return err
	}
	changed := w.look(before)
	if node.ControlPlane {
		w.review(ctx, node)
	}
	var files []state.SiteFile
	for _, name := range slices.Sorted(maps.Keys(w.files)) {
		file := w.files[name]
		if !changed[name] && !file.Done && !w.m.Clock.Now().Before(file.Next) {
			file.try(ctx, w.m, node)
		}
		if file.Version != "" || file.Problem != "" {
			files = append(files, file.SiteFile)
		} else if file.Done {
			delete(w.files, name)
		}
	}
	// Next is compared as it is stored, which is without the monotonic clock.
	if slices.EqualFunc(files, before, func(a, b state.SiteFile) bool {
		same := a.Next.Equal(b.Next)
		a.Next = b.Next
		return same && a == b
	}) {
		return nil
	}
	return state.SiteFiles.Write(w.m, files)
}

// look notes the files that have appeared, changed or gone since the last call, and returns their paths.
func (w *Watcher) look(stored []state.SiteFile) (changed map[string]bool) {
	var now time.Time
	if w.files != nil {
		now = w.m.Clock.Now()
	} else {
		// A restart of the monitor loads no archive again.
		w.files = map[string]*watched{}
		for _, file := range stored {
			if path.Dir(file.Path) == state.ImageDir {
				w.files[file.Path] = &watched{SiteFile: file}
			}
		}
	}
	found, retry := Versions(w.m, AddonDir, state.ImageDir), w.m.Text(state.SiteRetryFile)
	for name, file := range w.files {
		if _, there := found[name]; !there && path.Dir(name) == state.ImageDir {
			delete(w.files, name)
		} else if !there {
			found[name] = ""
		}
		if retry != w.retry {
			file.Next = time.Time{}
		}
	}
	changed, w.retry = map[string]bool{}, retry
	for name, version := range found {
		if file := w.files[name]; file == nil || file.Version != version {
			w.files[name], changed[name] = &watched{SiteFile: state.SiteFile{Path: name, Version: version, Pause: firstPause}, saved: now}, true
			if file != nil {
				w.files[name].replaced = file.replaced
			}
		}
	}
	return changed
}

// review makes due the manifests that were edited on another node, or removed while the monitor did not run.
func (w *Watcher) review(ctx context.Context, node *state.Node) {
	if w.m.Clock.Now().Before(w.nextReview) || w.reviewed && len(Versions(w.m, AddonDir)) == 0 {
		return
	}
	w.nextReview = w.m.Clock.Now().Add(reviewInterval)
	// A cluster that does not answer is asked again.
	_ = withCluster(w.m, node.Name, func(c cluster) error {
		return machine.Briefly(ctx, func(ctx context.Context) error {
			index, err := c.store.Index(ctx)
			if err != nil {
				return err
			}
			for name, file := range w.files {
				if path.Dir(name) == AddonDir && file.Done && index.Files[StoredName(name)].Digest != file.inForce {
					file.Done, file.saved = false, time.Time{}
				}
			}
			for _, name := range c.removedFiles(index) {
				if w.files[name] == nil {
					w.files[name] = &watched{SiteFile: state.SiteFile{Path: name, Pause: firstPause}}
				}
			}
			w.reviewed = true
			return nil
		})
	})
}

// errNoAPI is no fault of a file's. After a boot, the monitor starts before the API server.
var errNoAPI = errors.New("the API server is not ready")

func (f *watched) try(ctx context.Context, m *machine.Machine, node *state.Node) {
	var err error
	if f.Problem, f.Note = "", ""; path.Dir(f.Path) == state.ImageDir {
		err = load(ctx, m, node, f.Path)
	} else {
		err = f.apply(ctx, m, node)
	}
	switch f.Done = err == nil; {
	case f.Done && f.Version == "":
		m.Notef("%s was removed", f.Path)
	case f.Done && f.Note != "":
		m.Notef("%s: %s", f.Path, f.Note)
	case f.Done:
		m.Notef("applied %s", f.Path)
	case errors.Is(err, errNoAPI):
		f.Note, f.Next = "waiting for the API server", m.Clock.Now().Add(firstPause)
	case errors.Is(err, errBeingWritten):
		f.Note = "waiting for its writer to close it"
		if !f.saved.IsZero() {
			f.saved = m.Clock.Now()
		}
	default:
		f.Problem = health.Quote(err.Error())
		f.Next, f.Pause = m.Clock.Now().Add(f.Pause), min(2*f.Pause, longestPause)
		m.Notef("%s: %s", f.Path, f.Problem)
	}
}

func (f *watched) apply(ctx context.Context, m *machine.Machine, node *state.Node) (err error) {
	var own *edits.Copy
	var objects []manifest.Object
	if f.Version != "" {
		if own, objects, err = readObjects(m, f.Path); err != nil {
			return err
		}
		own.JustSaved = !f.saved.IsZero() && m.Clock.Now().Sub(f.saved) < justNow
	}
	if !node.ControlPlane && len(objects) > 0 {
		return errors.New("only a control-plane node applies manifests; move it there")
	} else if !node.ControlPlane {
		return nil
	}
	if !m.Exists(pki.AdminKubeconfig(m)) {
		return errNoAPI
	}
	ctx, cancel := context.WithTimeout(ctx, applyLimit)
	defer cancel()
	return withCluster(m, node.Name, func(c cluster) error {
		if machine.Briefly(ctx, func(ctx context.Context) error { _, err := c.store.Client.Raw(ctx, "/readyz"); return err }) != nil {
			return errNoAPI
		}
		stored, err := c.reportAndApply(ctx, f.Path, own, &f.replaced)
		if own != nil && stored.Digest == edits.Digest(own.Text) {
			// From now on this edit has its place in the order, and a retry must not put it last again.
			f.saved = time.Time{}
		}
		if f.inForce = stored.Digest; stored.Copies[node.Name] != "" && stored.Copies[node.Name] != stored.Digest {
			f.Note = stored.Overruled()
		}
		if err != nil && f.Note != "" {
			return fmt.Errorf("the text that was saved later, on %s: %w", stored.Node, err)
		}
		return err
	})
}

func load(ctx context.Context, m *machine.Machine, node *state.Node, file string) error {
	closed, err := openClosed(m, file)
	if err != nil {
		return err
	}
	closed.Close()
	archive, err := images.FromFile(m.Path(file), runtime.GOARCH)
	if err != nil {
		return err
	}
	loader, err := images.NewLoader(m, cri.Of(node))
	if err != nil {
		return err
	}
	// A bad archive must not cost the node its runtime.
	loader.Options = images.Options{Attempts: 1, NoRestart: true}
	_, err = loader.Load(ctx, []images.Archive{archive})
	return err
}
