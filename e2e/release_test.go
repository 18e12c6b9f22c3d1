//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/testkit/releasetest"
)

// asNobody runs its arguments as an ordinary user in $HOME/empty. Overlays lend that user root's Go
// caches, so that Kubernetes is not compiled a second time.
const asNobody = `
for cache in GOCACHE GOMODCACHE; do
	mkdir $HOME/$cache $HOME/$cache.upper $HOME/$cache.work
	mount -t overlay overlay -o lowerdir=$(printenv $cache),upperdir=$HOME/$cache.upper,workdir=$HOME/$cache.work $HOME/$cache
	export $cache=$HOME/$cache
done
mkdir $HOME/empty
find $HOME/empty $GOCACHE $GOMODCACHE/cache -type d -exec chown nobody {} +
find $GOCACHE -maxdepth 1 -type f -exec chown nobody {} +
chown nobody $HOME $GOMODCACHE
cd $HOME/empty
umask 077
exec setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
`

func TestAnOrdinaryUserBuildsTheSameBytes(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "unshare", "setpriv", "sha256sum")
	home := t.TempDir()
	must(t, os.Chmod(filepath.Dir(home), 0o755))
	name := "hyperpack-linux-" + runtime.GOARCH
	run(t, "make", "-C", "..", "archive")
	run(t, "tar", "-C", home, "-xzf", "../build/"+name+".tar.gz")

	settings := []string{"HOME=" + home, "XDG_CACHE_HOME=", "GOFLAGS=", "GOPATH=" + home + "/go", "TZ=Pacific/Kiritimati", "GOMAXPROCS=7"}
	for _, variable := range []string{"GOCACHE", "GOMODCACHE", "GOPROXY", "GOSUMDB"} {
		settings = append(settings, variable+"="+strings.TrimSpace(run(t, "go", "env", variable)))
	}
	run(t, "env", slices.Concat(settings, []string{"unshare", "--mount", "sh", "-ec", asNobody, "sh", filepath.Join(home, name, "hyperpack"), "build"})...)
	theirs := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(home+"/empty/dist", theirs))
	run(t, "env", "--chdir", theirs, "sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS")

	// Root's cache is warm, where the user's was cold.
	ours := t.TempDir()
	run(t, "cp", home+"/empty/hyperpack.lock", ours)
	run(t, "env", "--chdir", ours, "TZ=UTC", "GOMAXPROCS=1", hyperpack(t), "build", "--offline")
	if diff := cmp.Diff(releasetest.Snapshot(t, ours+"/dist"), releasetest.Snapshot(t, theirs)); diff != "" {
		t.Errorf("(-root's +the user's):\n%s", diff)
	}
}

func TestAFullDiskLeavesThePreviousRelease(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "unshare")
	script := `
mount -t tmpfs -o size=100m tmpfs .; cd "$PWD"
"$@"
cp dist/SHA256SUMS before
echo 'revision: 2' >hyperpack.yaml
if "$@" 2>errors; then echo 'it fitted'; exit 1; fi
grep 'no space left' errors; grep 'cache prune' errors
cmp before dist/SHA256SUMS; (cd dist && sha256sum -c SHA256SUMS); test -z "$(find dist -name '.*')"
mount -o remount,size=200m "$PWD"
"$@"
grep r2 dist/bin/linux/*/kube-proxy.docker_tag; cd dist; sha256sum -c SHA256SUMS`
	run(t, "env", "--chdir", t.TempDir(), "unshare", "--mount", "sh", "-ec", script, "sh",
		hyperpack(t), "build", "--only=image/kube-proxy", "--prebuilt", filepath.Join(dist(t), "bin"))
}

func TestAVersionThatDoesNotExistIsRefusedBeforeAnyDownload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte("kubernetes: v1.37.99\n"), 0o644))
	got := outcomeOf(t, nil, hyperpack(t), "build", "-f", dir+"/hyperpack.yaml", "-o", dir+"/dist")
	if got.Status != 1 || !strings.HasPrefix(got.Stderr, "hyperpack: cannot get Kubernetes v1.37.99") {
		t.Errorf("got %+v", got)
	}
}

func TestBarsOnATerminalOfAnyWidth(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "tmux")
	for _, width := range []string{"40", "160"} {
		dir := t.TempDir()
		tmux := func(args ...string) string {
			return run(t, "tmux", append([]string{"-S", dir + "/socket"}, args...)...)
		}
		// The raw stream shows the bars, and the screen shows what they leave behind.
		tmux("start-server", ";", "set-option", "-g", "remain-on-exit", "on", ";", "new-session", "-d", "-x", width, "-y", "60", "-c", dir, "script", "-qec",
			hyperpack(t)+" build --cache-dir=cache --only=tarball/client --prebuilt "+dist(t)+"/bin", "-f", "raw")
		t.Cleanup(func() { _ = exec.Command("tmux", "-S", dir+"/socket", "kill-server").Run() })
		var screen string
		testnode.Until(t, "the table", func() error {
			if screen = tmux("capture-pane", "-p", "-J", "-S", "-"); !strings.Contains(screen, "is in dist") {
				return fmt.Errorf("the screen shows %q", screen)
			}
			return nil
		})
		raw, err := os.ReadFile(dir + "/raw")
		must(t, err)
		if !strings.Contains(string(raw), "---]") || strings.Contains(screen, "--]") || strings.Count(screen, "package v") != 1 {
			t.Errorf("at %s columns, no bar was drawn, or one was left behind:\n%s", width, screen)
		}
	}
}
