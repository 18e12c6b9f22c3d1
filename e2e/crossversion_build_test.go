//go:build e2e

package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/diff"
)

// TestLongCrossVersionOfReleases has this hyperpack read what the earlier ones built.
func TestLongCrossVersionOfReleases(t *testing.T) {
	t.Parallel()
	for name, checkout := range map[string]string{"released": released(t), "first": firstReleased(t)} {
		t.Run(name, func(t *testing.T) {
			old := filepath.Join(checkout, "dist")
			wantText(t, "the result", run(t, hyperpack(t), "verify", old), "is whole")
			diffsReleased(t, old)
			rendersReleased(t, checkout)
			repacksReleased(t, checkout)
		})
	}
	t.Run("with the runtime", func(t *testing.T) {
		wantText(t, "the result", run(t, hyperpack(t), "verify", releasedRuntimeDist(t)), "is whole")
	})
}

func diffsReleased(t *testing.T, old string) {
	between := func(a, b string) (report diff.Report) {
		must(t, json.Unmarshal([]byte(run(t, hyperpack(t), "diff", a, b, "--json")), &report))
		if len(report.NotCompared) > 0 {
			t.Errorf("not compared: %q", report.NotCompared)
		}
		return report
	}
	if same := between(old, old); len(same.Images)+len(same.Packages)+len(same.Flags)+len(same.Files) > 0 {
		t.Errorf("the release differs from itself: %+v", same)
	}
	images := between(old, dist(t)).Images
	if !slices.ContainsFunc(images, func(c diff.Change) bool { return strings.Contains(c.Name, "kube-apiserver") }) {
		t.Errorf("the API server's image is not among the changed ones: %+v", images)
	}
}

// rendersReleased requires every file that the released hyperpack renders, with every flag and image in it: the old
// binary is what will read them.
func rendersReleased(t *testing.T, checkout string) {
	old := filepath.Join(checkout, "dist")
	for _, kubeEnv := range []string{wholeCluster, wholeCluster + "\nKUBE_MODE: units", "KUBERNETES_MASTER_NAME: 192.0.2.1"} {
		theirs, ours, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "kube-env")
		must(t, os.WriteFile(file, []byte(kubeEnv+"\n"), 0o600))
		run(t, filepath.Join(checkout, "build/hyperpack"), "render", old, "--env", file, "--root", theirs)
		run(t, hyperpack(t), "render", old, "--env", file, "--root", ours)
		compared := 0
		must(t, fs.WalkDir(os.DirFS(theirs), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			wanted := flagsAndImages.FindAllString(run(t, "cat", filepath.Join(theirs, name)), -1)
			compared += len(wanted)
			wantText(t, name, run(t, "cat", filepath.Join(ours, name)), wanted...)
			return nil
		}))
		if compared < 5 {
			t.Errorf("for %q, only %d flags and images were compared", kubeEnv, compared)
		}
	}
}

var flagsAndImages = regexp.MustCompile(`--[a-z][\w-]+=|image: \S+`)

func repacksReleased(t *testing.T, checkout string) {
	dir, old := t.TempDir(), readRelease(t, filepath.Join(checkout, "dist"))
	run(t, "cp", filepath.Join(checkout, "hyperpack.lock"), dir)
	run(t, "env", "--chdir", dir, hyperpack(t), "build", "--prebuilt", filepath.Join(checkout, "dist/bin"))
	run(t, hyperpack(t), "verify", dir+"/dist")
	repacked := readRelease(t, dir+"/dist")
	inputs := func(r *releaseinfo.Release) []any {
		return []any{r.Tag, r.Created, r.Components, r.Platforms[0].BinarySHA256, r.Platforms[0].Packages}
	}
	if difference := cmp.Diff(inputs(old), inputs(repacked)); difference != "" {
		t.Errorf("from the same lock and programs (-released +repacked):\n%s", difference)
	}
	for _, file := range old.Files {
		if _, err := os.Lstat(filepath.Join(dir, "dist", file.Path)); err != nil && !strings.HasPrefix(file.Path, "oci/blobs/") {
			t.Errorf("the repacked release lacks %s", file.Path)
		}
	}
}
