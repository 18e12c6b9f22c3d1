package node

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
	"hyperpack/internal/tools/delta"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func trusting(version string, keys ...string) *releaseinfo.Release {
	release := treetest.Release(version)
	release.Trust = keys
	return release
}

// signed writes a file with its signature inside, or with none if there is no key.
func signed(t *testing.T, body []byte, key *ecdsa.PrivateKey) string {
	if key == nil {
		return write(t, body)
	}
	digest := sha256.Sum256(body)
	signature, signErr := signedfile.Sign(key, digest[:])
	trailer, err := signature.Trailer()
	must(t, errors.Join(signErr, err))
	return write(t, append(body, trailer...))
}

func deltaOf(t *testing.T, from, to *releaseinfo.Release, key *ecdsa.PrivateKey) string {
	var body bytes.Buffer
	_, err := delta.Write(t.Context(), &body, treetest.Tree(t, from), treetest.Tree(t, to), t.TempDir())
	must(t, err)
	return signed(t, body.Bytes(), key)
}

// filesIn returns the mode and the content or target of everything in a folder.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		content, _ := os.Readlink(name)
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(name)
			content = string(data)
		}
		files[strings.TrimPrefix(name, dir)] = fmt.Sprint(info.Mode(), content)
		return err
	}))
	return files
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if difference := cmp.Diff(want, filesIn(t, dir)); difference != "" {
		t.Errorf("the files differ (-want +got):\n%s", difference)
	}
}

func TestADeltaInstallsWhatTheBundleDoes(t *testing.T) {
	one, two, three := treetest.Release("v1.37.1"), treetest.Release("v1.37.2", "kubelet", "kube-proxy"), treetest.Release("v1.37.3")
	byDelta, byBundle := t.TempDir(), t.TempDir()
	wantRun(t, 1, "needs the release v1.37.1", "install", deltaOf(t, one, two, nil), "--root", byDelta)
	// The last delta starts from the previous release.
	for _, step := range [][2]*releaseinfo.Release{{nil, one}, {one, two}, {two, three}, {two, one}} {
		whole := write(t, treetest.Bundle(t, step[1]))
		file := whole
		if step[0] != nil {
			file = deltaOf(t, step[0], step[1], nil)
		}
		before := filesIn(t, byDelta)
		wantRun(t, 0, "would install "+step[1].Tag, "install", file, "--root", byDelta, "--dry-run")
		wantFiles(t, byDelta, before)
		for range 2 {
			wantRun(t, 0, step[1].Tag+" is installed", "install", file, "--root", byDelta)
		}
		wantRun(t, 0, "is installed", "install", whole, "--root", byBundle)
		wantFiles(t, byDelta, filesIn(t, byBundle))
	}
}

func TestARefusedDeltaNamesTheReleaseAndChangesNothing(t *testing.T) {
	key, _ := signingKey(t)
	other, _ := signingKey(t)
	one, two, root := treetest.Release("v1.37.1"), treetest.Release("v1.37.2"), t.TempDir()
	two.Version, two.Platforms = one.Version, one.Platforms
	first := signed(t, treetest.Bundle(t, one), key)
	wantRun(t, 0, "is installed", "install", first, "--root", root)
	good := deltaOf(t, one, two, key)
	data, err := os.ReadFile(good)
	must(t, err)
	flipped := bytes.Clone(data)
	flipped[len(data)-signedfile.TrailerSize-40]++
	refused := func(file string, texts ...string) {
		t.Helper()
		before := filesIn(t, root)
		for _, text := range texts {
			wantRun(t, 1, text, "install", file, "--root", root)
			wantRun(t, 1, text, "install", file, "--root", root, "--dry-run")
		}
		wantFiles(t, root, before)
	}
	refused(deltaOf(t, treetest.Release("v1.37.0"), two, key), "v1.37.0")
	refused(deltaOf(t, one, two, other), "wrong key", "a delta from v1.37.1")
	refused(deltaOf(t, one, two, nil), "no signature", "a delta from v1.37.1")
	refused(write(t, data[:len(data)/2]), "a delta from v1.37.1")
	refused(write(t, flipped), "after it was signed", "a delta from v1.37.1")
	must(t, os.WriteFile(filepath.Join(root, installtree.Binary), []byte("rot"), 0o755))
	refused(good, "damaged", "v1.37.1")
	wantRun(t, 0, "is installed", "install", first, "--root", root)
	wantRun(t, 0, "v1.37.2 is installed", "install", good, "--root", root)
}

func TestSeveralFilesAreInstalledInTurnAcrossHandOvers(t *testing.T) {
	a, publicA := signingKey(t)
	b, publicB := signingKey(t)
	c, publicC := signingKey(t)
	one, two, three, four := trusting("v1.35.4", publicA), trusting("v1.36.3", publicB), trusting("v1.37.1", publicC), trusting("v1.37.2", publicC)
	files := []string{deltaOf(t, three, four, c), signed(t, treetest.Bundle(t, one), a), signed(t, treetest.Bundle(t, three), b), deltaOf(t, one, two, a)}
	for _, flags := range [][]string{nil, {"--key", write(t, []byte(publicA))}} {
		root := t.TempDir()
		install := func(status int, printed string, files ...string) {
			t.Helper()
			wantRun(t, status, printed, append(append([]string{"install", "--root", root}, flags...), files...)...)
		}
		install(0, "v1.35.4 is installed", files[1])
		before := filesIn(t, root)
		install(1, "wrong key", files[0], files[2])
		// A key that an earlier step retires signs no later one.
		install(1, "wrong key", files[3], deltaOf(t, two, three, a))
		install(1, "needs v1.37.1", files[3], deltaOf(t, three, four, b))
		wantFiles(t, root, before)
		install(0, "v1.37.1 is installed", files[1:]...)
		for range 2 {
			install(0, "v1.37.2 is installed", files...)
		}
		if m := host.Machine(root, t.Logf); m.Text(installtree.DataDir+".previous/hyperkube") != treetest.Binary("v1.37.1") {
			t.Error("the previous release is not the step before")
		}
		wantRun(t, 1, "wrong key", "install", "--root", root, deltaOf(t, four, trusting("v1.37.3"), b))
		wantRun(t, 0, "v1.37.3 is installed", "install", "--root", root, deltaOf(t, four, trusting("v1.37.3"), c))
	}
}

func TestAChainThatSkipsAMinorVersionChangesNothing(t *testing.T) {
	root := t.TempDir()
	wantRun(t, 0, "installed", "install", bundleOf(t, "v1.35.4"), "--root", root)
	must(t, state.NodeFile.Write(host.Machine(root, t.Logf), &state.Node{Kubernetes: "v1.35.4", ControlPlane: true}))
	before := filesIn(t, root)
	wantRun(t, 1, "v1.37.2 skips a minor version", "install", bundleOf(t, "v1.37.2"), bundleOf(t, "v1.35.5"), "--root", root)
	wantRun(t, 0, "would install v1.37.2", "install", bundleOf(t, "v1.37.2"), bundleOf(t, "v1.36.3"), "--root", root, "--dry-run")
	wantFiles(t, root, before)
}

func TestAnEarlierReleaseBringsNoRetiredKeyBack(t *testing.T) {
	key, public := signingKey(t)
	leaked, leakedPublic := signingKey(t)
	root, first := t.TempDir(), oneFile(t, "v1.37.1", key, public, leakedPublic)
	for _, file := range []string{first, oneFile(t, "v1.37.2", key, public), first} {
		wantRun(t, 0, "is installed", "install", file, "--root", root)
	}
	wantRun(t, 1, "wrong key", "install", oneFile(t, "v1.37.3", leaked), "--root", root)
}

func TestAnExportInstallsTheSameReleaseWithTheSameKeys(t *testing.T) {
	key, _ := signingKey(t)
	one, two, three := treetest.Release("v1.37.1"), treetest.Release("v1.37.2"), treetest.Release("v1.37.3")
	n := fakenode.New(t)
	n.Delete("/run/containerd")
	first := signed(t, treetest.Bundle(t, one), key)
	answering(n, "", 0, "v1.37.2 is installed", "install", first, deltaOf(t, one, two, key))
	dir := filepath.Join(t.TempDir(), "release")
	answering(n, "", 0, "has v1.37.2", "export", dir)
	answering(n, "", 1, "exists", "export", dir)
	script, err := os.ReadFile(dir + "/install")
	must(t, err)
	command := strings.NewReplacer("$dir", dir, `"`, "").Replace(regexp.MustCompile(`install .*" `).FindString(string(script)))

	empty, behind := t.TempDir(), t.TempDir()
	wantRun(t, 0, "is installed", "install", first, "--root", behind)
	wantRun(t, 1, "no signature", "install", strings.Fields(command)[1], "--root", behind)
	for _, root := range []string{empty, behind} {
		wantRun(t, 0, "v1.37.2 is installed", append(strings.Fields(command), "--root", root)...)
		wantFiles(t, filepath.Join(root, installtree.DataDir), filesIn(t, n.Path(installtree.DataDir)))
		wantRun(t, 1, "no signature", "install", deltaOf(t, two, three, nil), "--root", root)
		wantRun(t, 0, "v1.37.3 is installed", "install", deltaOf(t, two, three, key), "--root", root)
	}
	n.Write(installtree.DataDir+"/"+installtree.ImagesHeadName, "rot")
	answering(n, "", 1, "is missing or damaged", "export", dir+"2")
	if entries, _ := os.ReadDir(filepath.Dir(dir)); len(entries) != 1 {
		t.Errorf("a failed export left %v", entries)
	}
}
