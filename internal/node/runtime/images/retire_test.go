package images

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

func TestOnlyOurOwnOldImagesAreDeleted(t *testing.T) {
	n, ctx := fakenode.New(t), t.Context()
	loader := value(NewLoader(n.Machine, value(cri.Named(cri.Containerd))))
	// Each is NAME=ID. The runtime has the IDs already, so nothing is imported.
	load := func(ofRelease bool, images ...string) {
		t.Helper()
		archive := Archive{ofRelease: ofRelease}
		for _, each := range images {
			name, id, _ := strings.Cut(each, "=")
			name, id = "a.test/"+name, "sha256:"+id
			if n.Images[id] = id; !ofRelease {
				n.Images[name] = id
			}
			archive.Images = append(archive.Images, releaseinfo.Image{Tags: []string{name}, ID: id})
		}
		if value(loader.Load(ctx, []Archive{archive}))[0].Imported {
			t.Errorf("%v were imported", images)
		}
		if ofRelease {
			value(0, loader.Retire(ctx, []Archive{archive}))
			if left := value(loader.Retired(ctx, []Archive{archive})); len(left) > 0 {
				t.Errorf("after %v, %v are left to do", images, left)
			}
		}
	}
	want := func(names string) {
		t.Helper()
		if got := strings.NewReplacer("a.test/", "", "sha256:", "").Replace(strings.Join(slices.Sorted(maps.Keys(n.Images)), " ")); got != names {
			t.Errorf("the runtime has %s\nwant            %s", got, names)
		}
	}
	load(false, "mine:1=M")
	load(true, "kube:1=K", "app:1=A", "mine:1=M", "busy:1=B", "copied:1=C", "taken:1=T", "same:1=S1")
	n.UseImage("a.test/busy:1", true)
	n.Images["a.test/copy:1"], n.Images["a.test/taken:1"] = "sha256:C", "sha256:X"
	load(true, "kube:2=K", "same:1=S2")
	want("app:1 busy:1 copied:1 copy:1 kube:1 kube:2 mine:1 same:1 taken:1 A B C K M S2")

	n.UseImage("a.test/kube:2", true)
	load(true, "kube:3=K", "same:1=S2")
	want("busy:1 copy:1 kube:2 kube:3 mine:1 same:1 taken:1 B C K M S2")
	if pinned := n.Pinned(); !slices.Contains(pinned, "a.test/mine:1") || !slices.Contains(pinned, "a.test/kube:2") {
		t.Errorf("only %v are pinned", pinned)
	}

	n.UseImage("a.test/busy:1", false)
	load(true, "kube:4=K")
	want("copy:1 kube:2 kube:3 kube:4 mine:1 same:1 taken:1 C K M S2")
}

func TestTheRecordsFormat1IsReadWhole(t *testing.T) {
	n, sample := fakenode.New(t), string(value(os.ReadFile("testdata/format1.json")))
	n.Write(state.ImagesFile.Path, sample)
	value(0, state.ImagesFile.Write(n.Machine, value(state.ImagesFile.Read(n.Machine))))
	if got := n.Text(state.ImagesFile.Path); got != sample {
		t.Errorf("written again, it is %s", got)
	}
}
