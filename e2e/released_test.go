//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"hyperpack/e2e/testnode"
)

const (
	// releasedCommit is the version that users have. Its programs must work with this checkout's.
	releasedCommit = "3990198fad8b0ecff002ee5efa9a008a7871e8da"
	// firstCommit is the release before it, of which only the stored data counts.
	firstCommit = "cbcbf06e3e460cac86a1f939d73be3fd5b3b4e80"
)

// buildCommit makes the targets $2 of this repository's commit $0 in the folder $1, unless that is there. Its go command
// leaves out the debug information that its link strips, as ours does, so that Kubernetes is not compiled again.
const buildCommit = `
mkdir -p "${1%/*}"; exec 9>"$1.lock"; flock 9
test ! -e "$1" || exit 0
rm -rf "$1.new"; mkdir -p "$1.new/wrapper"
git -C .. archive --output="$1.new/source.tar" "$0"
cd "$1.new"; tar -xf source.tar; rm source.tar
printf '#!/bin/sh\nGOFLAGS="$GOFLAGS -gcflags=all=-dwarf=false" exec "$REAL_GO" "$@"\n' >wrapper/go
chmod +x wrapper/go
REAL_GO=$(command -v go) PATH=$PWD/wrapper:$PATH MAKEFLAGS= make $2 VERSION="$0"
mv "$1.new" "$1"`

// built returns a checkout of a commit, with its build/hyperpack, hyperpack.lock and dist/. It is kept in the user's cache.
func built(t testing.TB, commit, targets string) string {
	t.Helper()
	testnode.Require(t, "git", "make", "flock")
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "hyperpack-released", commit)
	run(t, "sh", "-ec", buildCommit, commit, dir, targets)
	return dir
}

func released(t testing.TB) string { return built(t, releasedCommit, "release release-carried") }

// releasedRuntimeDist returns the released commit's release with `runtime: true`.
func releasedRuntimeDist(t testing.TB) string {
	return filepath.Join(released(t), "build/carried/dist")
}

func firstReleased(t testing.TB) string { return built(t, firstCommit, "release") }
