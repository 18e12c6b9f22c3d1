package installed

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"testing"
)

// listing tells apart every state of the files that a test here can reach.
func listing(t *testing.T, root string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(path.Join(root, name))
			files[name] = string(data)
		}
		return err
	}))
	return files
}

// A power cut may keep any part of what came after the last sync. So nothing may be unsynced when a
// command ends, and nothing else when a trial's mark goes, since the mark is what has the rest redone.
func TestAPowerCutLosesNothingThatIsReliedOn(t *testing.T) {
	starts := maps.Clone(origins)
	starts["empty"] = func(testing.TB, string) {}
	for name, origin := range starts {
		for ending, finish := range map[string]func(*Store) error{"commit": (*Store).Commit, "revert": (*Store).Revert} {
			root := scratch(t)
			origin(t, root)
			store, synced := open(t, root), listing(t, root)
			store.syncFS = func(int) error {
				now := listing(t, root)
				for _, slot := range []string{current, spare} {
					_, was := synced[slot+"/"+trialMark]
					gone := was && !slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(file string) bool { return path.Base(file) == trialMark })
					for _, file := range []string{"usr/bin/kubelet", "usr/bin/kubectl", "usr/bin/kube-proxy", "usr/lib/systemd/system/kubelet.service"} {
						if gone && now[file] != synced[file] {
							t.Errorf("%s/%s: the trial may end on the disk before %s is right", name, ending, file)
						}
					}
				}
				synced = now
				return nil
			}
			must(t, install(t, store, bundleOf(t, newer), finish))
			if !maps.Equal(synced, listing(t, root)) {
				t.Errorf("%s/%s: changes were left unsynced", name, ending)
			}
		}
	}
}
