package installed

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/testkit/treetest"
)

// The two differ in their components, so a switch both adds and removes files.
var (
	older = treetest.Release("v1.37.1", component.Kubelet, component.Kubectl)
	newer = treetest.Release("v1.37.2", component.Kubelet, component.Proxy)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scratch prefers memory, since each switch syncs the whole file system.
func scratch(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "slots-") //nolint:usetesting // See above.
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func open(t testing.TB, root string) *Store {
	m, err := Open(root)
	must(t, err)
	t.Cleanup(func() { m.Close() })
	return m
}

// once makes a fixture of each release only once, since the tests ask for them hundreds of times.
func once[T any](build func(testing.TB, *releaseinfo.Release) T) func(testing.TB, *releaseinfo.Release) T {
	var built sync.Map
	return func(t testing.TB, release *releaseinfo.Release) T {
		fixture, ok := built.Load(release)
		if !ok {
			fixture, _ = built.LoadOrStore(release, build(t, release))
		}
		return fixture.(T)
	}
}

var (
	treeOf   = once(treetest.Tree)
	bundleOf = once(func(t testing.TB, release *releaseinfo.Release) *bundle.Bundle {
		b, err := bundle.Verify(t.Context(), bytes.NewReader(treetest.Bundle(t, release)))
		must(t, err)
		return b
	})
	filesOf = once(func(t testing.TB, release *releaseinfo.Release) map[string]string {
		root := scratch(t)
		unpackOverlay(t, root, release)
		return visible(t, root)
	})
)

// install ends with finish, which is Commit or Revert.
func install(t testing.TB, m *Store, b *bundle.Bundle, finish func(*Store) error) error {
	if err := m.Stage(t.Context(), b); err != nil {
		return err
	}
	if err := m.Switch(); err != nil {
		return errors.Join(err, m.Revert())
	}
	return finish(m)
}

func unpackOverlay(t testing.TB, root string, release *releaseinfo.Release) {
	for _, entry := range treeOf(t, release).Entries() {
		path := filepath.Join(root, entry.Path)
		if entry.Kind == fstree.Directory {
			must(t, os.MkdirAll(path, 0o755))
			continue
		}
		must(t, os.RemoveAll(path))
		if entry.Kind == fstree.SymbolicLink {
			must(t, os.Symlink(entry.Target, path))
			continue
		}
		data, err := entry.Content.ReadAll()
		must(t, err)
		must(t, os.WriteFile(path, data, fs.FileMode(entry.Mode)))
	}
}

// visible returns what each path outside the slots reads as, and the current release's data files.
func visible(t testing.TB, root string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == previous || name == current+"/"+filesDir {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || name == current+"/"+binaryName {
			return err
		}
		data, err := os.ReadFile(filepath.Join(root, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func wantExactly(t testing.TB, root string, release *releaseinfo.Release) {
	t.Helper()
	if want, got := filesOf(t, release), visible(t, root); !maps.Equal(want, got) {
		t.Fatalf("the files are not those of %s:\n%s", release.Tag, cmp.Diff(want, got))
	}
	if info, err := os.Stat(filepath.Join(root, installtree.Binary)); err != nil || info.Mode()&0o100 == 0 {
		t.Fatalf("the binary cannot be run: %v", err)
	}
}

// wantWhole checks that the binary and the images are of one release, and returns its version.
func wantWhole(t testing.TB, root string) string {
	t.Helper()
	slot, err := open(t, root).Current()
	must(t, err)
	binary, err := os.ReadFile(filepath.Join(root, "usr/bin/kubelet"))
	must(t, err)
	tail, err := os.ReadFile(filepath.Join(slot.Dir, installtree.ImagesTailName))
	must(t, err)
	if version := slot.Release.Version; string(binary) != treetest.Binary(version) || string(tail) != "tail of "+version {
		t.Fatalf("the binary or the images are not those of %s", version)
	}
	return slot.Release.Version
}

var origins = map[string]func(testing.TB, string){
	"installed": func(t testing.TB, root string) {
		must(t, install(t, open(t, root), bundleOf(t, older), (*Store).Commit))
	},
	"overlay": func(t testing.TB, root string) { unpackOverlay(t, root, older) },
}

func TestUpgradeRevertAndRollBack(t *testing.T) {
	for name, origin := range origins {
		t.Run(name, func(t *testing.T) {
			root := scratch(t)
			origin(t, root)
			wantExactly(t, root, older)
			m := open(t, root)
			must(t, install(t, m, bundleOf(t, newer), (*Store).Revert))
			wantExactly(t, root, older)
			if _, err := m.Previous(); !errors.Is(err, ErrEmpty) {
				t.Errorf("a release that was taken back became the previous one: %v", err)
			}
			must(t, install(t, m, bundleOf(t, newer), (*Store).Commit))
			wantExactly(t, root, newer)
			for _, want := range []*releaseinfo.Release{older, newer} {
				must(t, errors.Join(m.StagePrevious(), m.Switch(), m.Commit()))
				wantExactly(t, root, want)
			}
		})
	}
}

// haltAt runs work, and ends it as a kill would, just before its nth change. It reports whether work ended first.
func haltAt(m *Store, n int, work func()) (finished bool) {
	m.BeforeChange = func() error {
		if n--; n < 0 {
			runtime.Goexit()
		}
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
		finished = true
	}()
	<-done
	return finished
}

func TestAKillAtAnyPointLeavesAWholeReleaseAndTheNextRunSucceeds(t *testing.T) {
	b := bundleOf(t, newer)
	for name, origin := range origins {
		for ending, finish := range map[string]func(*Store) error{"commit": (*Store).Commit, "revert": (*Store).Revert} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				t.Parallel()
				seen := map[string]bool{}
				for n, finished := 0, false; !finished; n++ {
					root := scratch(t)
					origin(t, root)
					m := open(t, root)
					finished = haltAt(m, n, func() { _ = install(t, m, b, finish) })
					seen[wantWhole(t, root)] = true

					m = open(t, root)
					must(t, m.FinishPending())
					if !m.Holds(&b.Description) {
						must(t, install(t, m, b, (*Store).Commit))
					}
					wantExactly(t, root, newer)
					must(t, errors.Join(m.StagePrevious(), m.Switch(), m.Commit()))
					wantExactly(t, root, older)
				}
				if len(seen) != 2 {
					t.Errorf("the kills fell on only one side of the switch: %v", seen)
				}
			})
		}
	}
}

func TestAKillDuringTheFirstInstallIsMadeGood(t *testing.T) {
	b := bundleOf(t, newer)
	for n, finished := 0, false; !finished; n++ {
		root := scratch(t)
		m := open(t, root)
		finished = haltAt(m, n, func() { _ = install(t, m, b, (*Store).Commit) })
		m = open(t, root)
		must(t, m.FinishPending())
		if !m.Holds(&b.Description) {
			must(t, install(t, m, b, (*Store).Commit))
		}
		wantExactly(t, root, newer)
	}
}

func TestAFullDiskAtAnyPointLeavesTheOldRelease(t *testing.T) {
	b := bundleOf(t, newer)
	for n := 0; ; n++ {
		root := scratch(t)
		origins["installed"](t, root)
		m, left := open(t, root), n
		m.BeforeChange = func() error {
			if left--; left == -1 {
				return unix.ENOSPC
			}
			return nil
		}
		err := install(t, m, b, func(*Store) error { return nil })
		if err == nil {
			return
		}
		if !strings.Contains(err.Error(), "free some space") {
			t.Fatalf("change %d: %v", n, err)
		}
		wantExactly(t, root, older)
	}
}

func TestNoLinkIsFollowedOutOfTheRoot(t *testing.T) {
	for _, link := range []string{"usr", "usr/bin", "usr/lib", "usr/lib/systemd/system", current} {
		for _, relative := range []bool{false, true} {
			root, outside := scratch(t), scratch(t)
			path, target := filepath.Join(root, link), outside
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			if relative {
				target, _ = filepath.Rel(filepath.Dir(path), outside)
			}
			must(t, os.Symlink(target, path))
			if err := install(t, open(t, root), bundleOf(t, newer), (*Store).Commit); err == nil || !strings.Contains(err.Error(), "leads out of") {
				t.Errorf("%s -> %s: %v", link, target, err)
			}
			if written, _ := os.ReadDir(outside); len(written) > 0 {
				t.Errorf("%s -> %s: wrote %v outside", link, target, written)
			}
		}
	}
}

func TestOtherSoftwaresFilesAreNotReplaced(t *testing.T) {
	root := scratch(t)
	must(t, os.MkdirAll(filepath.Join(root, "usr/bin"), 0o755))
	must(t, os.Symlink("usr/bin", filepath.Join(root, "bin")))
	for _, name := range []string{"kubelet", "hyperkube"} {
		must(t, os.WriteFile(filepath.Join(root, "usr/bin", name), []byte("theirs"), 0o755))
	}
	err := install(t, open(t, root), bundleOf(t, newer), (*Store).Commit)
	if err == nil || !strings.Contains(err.Error(), "other software owns "+root+"/usr/bin/kubelet;") {
		t.Fatal(err)
	}
	must(t, os.Remove(filepath.Join(root, "usr/bin/kubelet")))
	must(t, install(t, open(t, root), bundleOf(t, newer), (*Store).Commit))
	if data, _ := os.ReadFile(filepath.Join(root, "bin/kubelet")); string(data) != treetest.Binary(newer.Version) {
		t.Error("the merged /bin does not lead to the new binary")
	}
}

func TestDamageIsNoticed(t *testing.T) {
	root, b := scratch(t), bundleOf(t, newer)
	origins["installed"](t, root)
	m := open(t, root)
	must(t, install(t, m, b, (*Store).Commit))
	must(t, os.WriteFile(filepath.Join(root, current, installtree.ImagesTailName), nil, 0o644))
	if m.Holds(&b.Description) {
		t.Error("a release with a damaged file passes as installed")
	}
	must(t, os.WriteFile(filepath.Join(root, previous, binaryName), nil, 0o755))
	if err := m.StagePrevious(); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("rolling back to a damaged binary: %v", err)
	}
}
