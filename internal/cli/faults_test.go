package cli_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/testkit/releasetest"
)

func hyperpack(args ...string) *exec.Cmd { return exec.Command("hyperpack", args...) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// upgrade is a release folder at revision 1, with a spec that asks for revision 2.
type upgrade struct {
	*releasetest.Project
	t *testing.T
	// old and fresh are what the folder holds before and after.
	old, fresh map[string]string
}

func newUpgrade(t *testing.T) *upgrade {
	u := &upgrade{Project: releasetest.New(t, ""), t: t}
	u.succeed(u.build("old", "cache-old"))
	u.old = releasetest.Snapshot(t, u.Path("old"))
	u.SetSpec("revision: 2")
	u.succeed(u.build("fresh", "cache-fresh"))
	u.fresh = releasetest.Snapshot(t, u.Path("fresh"))
	u.reset()
	return u
}

// reset puts revision 1 in dist, and empties the cache.
func (u *upgrade) reset() {
	must(u.t, errors.Join(os.RemoveAll(u.Path("dist")), os.RemoveAll(u.Path("cache"))))
	u.succeed(exec.Command("cp", "-pPR", u.Path("old"), u.Path("dist")))
}

func (u *upgrade) build(out, cache string) *exec.Cmd {
	cmd := hyperpack("build", "--prebuilt=prebuilt", "--only=bin,image/proxy,image/pause,tarball/node,config", "-o", out, "--cache-dir", cache)
	cmd.Dir, cmd.Env = u.Dir, append(os.Environ(), "HYPERPACK_SNAPSHOT=", "HYPERPACK_MIRROR="+u.Mirror.URL)
	return cmd
}

func (u *upgrade) succeed(cmd *exec.Cmd) {
	u.t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		u.t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
}

func (u *upgrade) expect(when string, want map[string]string) {
	u.t.Helper()
	if diff := cmp.Diff(want, releasetest.Snapshot(u.t, u.Path("dist"))); diff != "" {
		u.t.Fatalf("%s (-want +got):\n%s", when, diff)
	}
	if litter, _ := filepath.Glob(u.Path("cache/scratch/*")); len(litter) > 0 {
		u.t.Fatalf("%s: the cache has the litter %v", when, litter)
	}
}

func (u *upgrade) recovers(when string) {
	u.t.Helper()
	u.succeed(u.build("dist", "cache"))
	u.expect("the run after "+when, u.fresh)
}

// stopAt signals a build once it has made this many files, and returns false if it ended first.
func (u *upgrade) stopAt(files int, signal os.Signal) (stderr string, stopped bool) {
	var output bytes.Buffer
	cmd := u.build("dist", "cache")
	cmd.Stderr = &output
	must(u.t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		cached, _ := filepath.Glob(u.Path("cache/*/*"))
		staged, _ := filepath.Glob(u.Path("dist/.hyperpack-staging/*"))
		if len(cached)+len(staged) >= files {
			_ = cmd.Process.Signal(signal)
			err := <-ended
			return output.String(), err != nil
		}
		select {
		case err := <-ended:
			must(u.t, err)
			return "", false
		case <-time.After(time.Millisecond):
		}
	}
}

func TestKilledAtManyPoints(t *testing.T) {
	t.Parallel()
	u, kills := newUpgrade(t), 0
	for files := 1; ; files += 9 {
		u.reset()
		if _, killed := u.stopAt(files, syscall.SIGKILL); !killed {
			break
		}
		kills++
		left := releasetest.Snapshot(t, u.Path("dist"))
		_, switching := left[".hyperpack-journal"]
		for name := range left {
			if strings.HasPrefix(name, ".hyperpack-") {
				delete(left, name)
			}
		}
		// The renames at the very end are the one moment at which a kill can leave files of both.
		if !switching && !cmp.Equal(left, u.old) && !cmp.Equal(left, u.fresh) {
			t.Fatalf("killed at %d files (-old +got):\n%s", files, cmp.Diff(u.old, left))
		}
		u.recovers(fmt.Sprintf("a kill at %d files", files))
	}
	if kills == 0 {
		t.Error("no build was killed")
	}
}

func TestInterruptLeavesNoLitter(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	for files := 1; ; files += 17 {
		u.reset()
		stderr, stopped := u.stopAt(files, os.Interrupt)
		if !stopped {
			break
		}
		if !strings.Contains(stderr, "interrupted") {
			// The signal found the process on its way out, with its work done.
			u.expect("after a late interrupt", u.fresh)
			break
		}
		u.expect(fmt.Sprintf("after an interrupt at %d files", files), u.old)
	}
	u.recovers("an interrupt")
}

func TestInterruptStopsTheCompilersChildren(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	// The child holds a pipe open, which tells when it has started and when it is gone.
	p.WriteFile("path/go", []byte("#!/bin/sh\nsleep 600 >"+p.Path("pipe")+" &\nwait\n"))
	must(t, syscall.Mkfifo(p.Path("pipe"), 0o600))
	cmd := hyperpack("build", "--cache-dir=cache")
	cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), "PATH="+p.Path("path")+":"+os.Getenv("PATH"))
	must(t, cmd.Start())
	pipe, err := os.Open(p.Path("pipe"))
	must(t, err)
	defer pipe.Close()
	must(t, cmd.Process.Signal(os.Interrupt))
	if n, _ := pipe.Read(make([]byte, 1)); n != 0 || cmd.Wait() == nil || cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("the build ended with %v", cmd.ProcessState)
	}
}

func TestWritesThatFailLeaveTheOldRelease(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	// A limit on the size of files, in blocks, stands in for a disk that fills at different points.
	for _, blocks := range []int{0, 16, 900} {
		u.reset()
		cmd := u.build("dist", "cache")
		cmd.Path, cmd.Args = "/bin/sh", slices.Concat([]string{"sh", "-c", `trap '' XFSZ; ulimit -f ` + strconv.Itoa(blocks) + `; exec "$@"`, "sh"}, cmd.Args)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "file too large") {
			t.Errorf("with %d blocks: %v\n%s", blocks, err, out)
		}
		u.expect(fmt.Sprintf("with %d blocks", blocks), u.old)
		u.recovers("a failed write")
	}
}

func TestBuildsShareACacheAndAFolder(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	must(t, os.Remove(u.Path("hyperpack.lock")))
	builds := []*exec.Cmd{u.build("dist", "cache"), u.build("dist", "cache"), u.build("other", "cache")}
	for _, cmd := range builds {
		cmd.Stderr = new(bytes.Buffer)
		must(t, cmd.Start())
	}
	for _, cmd := range builds {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v\n%s", err, cmd.Stderr)
		}
	}
	u.expect("after two builds at once", u.fresh)
	if diff := cmp.Diff(u.fresh, releasetest.Snapshot(t, u.Path("other"))); diff != "" {
		t.Error(diff)
	}
}

func TestDamagedCacheEntriesAreMadeAgain(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	u.recovers("nothing")
	flip := func(data []byte) []byte { data[len(data)/2] ^= 1; return data }
	cut := func(data []byte) []byte { return data[:len(data)/2] }
	for _, damage := range []func([]byte) []byte{flip, cut} {
		// Damage to the blobs alone comes first, while the results that name them are sound.
		for _, folder := range []string{"cache/blobs", "cache"} {
			must(t, filepath.WalkDir(u.Path(folder), func(path string, _ fs.DirEntry, _ error) error {
				if data, _ := os.ReadFile(path); len(data) > 0 {
					return os.WriteFile(path, damage(data), 0)
				}
				return nil
			}))
			must(t, os.RemoveAll(u.Path("dist")))
			u.recovers("damage to " + folder)
		}
	}
}

func TestWrongMirrorLeavesTheOldRelease(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	portal := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Please log in") }))
	defer portal.Close()
	cmd := u.build("dist", "cache")
	cmd.Args = append(cmd.Args, "--mirror", portal.URL)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), ".deb") {
		t.Errorf("%v\n%s", err, out)
	}
	u.expect("after a mirror that serves wrong data", u.old)
	u.recovers("a wrong mirror")
}
