package setup

import (
	"io/fs"
	"os"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestSetUpClosesWhatAnEarlierInstallerLeftOpen(t *testing.T) {
	n, release := newNode(t), treetest.Release(fakenode.Version)
	release.Addons = []releaseinfo.Addon{{Name: "db", Manifest: "{apiVersion: v1, kind: Secret, metadata: {name: db}}"}}
	n.Unpack(release)
	open := []string{"/var/lib/extensions/hyperkube.raw"}
	n.Write(open[0], "an image")
	for _, slot := range []string{"/usr/lib/hyperkube", "/usr/lib/hyperkube.previous", "/usr/lib/hyperkube.spare"} {
		for _, name := range []string{"/contents.json", "/release.json"} {
			n.Write(slot+name, n.Text("/usr/lib/hyperkube"+name))
		}
		open = append(open, slot+"/release.json")
		n.check(os.Chmod(n.Path(slot+"/release.json"), 0o644))
	}
	s, err := n.prepare(master)
	n.check(err)
	n.check(s.run(t.Context(), phaseNamed("privacy")))
	for _, file := range open {
		if info, err := os.Stat(n.Path(file)); err != nil || info.Mode() != fs.FileMode(0o600) {
			t.Errorf("%s: %v, %v", file, info.Mode(), err)
		}
	}
	if again, err := s.dryRun(t.Context(), []phase{phaseNamed("privacy")}); err != nil || len(again) > 0 {
		t.Errorf("a second run would %q: %v", again, err)
	}
}
