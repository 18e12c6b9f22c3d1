package mounts

import (
	"context"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

const (
	table       = "/proc/self/mountinfo"
	rootDisk    = "22 1 254:0 / / rw - ext4 /dev/vda rw\n"
	dataDisk    = "30 22 8:1 / /data rw - ext4 /dev/sdb1 rw\n"
	runtimeDisk = "31 22 8:2 / /var/lib/containerd rw - ext4 /dev/sdb2 rw\n"
)

func TestEachFolderIsFoundOnItsMount(t *testing.T) {
	n := fakenode.New(t)
	n.Write(table, rootDisk+dataDisk+
		"32 22 254:0 /var/lib/kubelet /var/lib/kubelet rw - ext4 /dev/vda rw\n"+
		"33 30 8:1 /docker /data/docker rw - ext4 /dev/sdb1 rw\n"+
		`34 22 254:0 /srv/x /my\040disk rw - ext4 /dev/vda rw`+"\n")
	for link, target := range map[string]string{"/absolute": "/data/absent", "/relative": "absolute/../x", "/loop": "loop"} {
		if err := os.Symlink(target, n.Path(link)); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{
		"/data": "/data", "/data/etcd/member": "/data", "/database": "", "/my disk/etcd": "/my disk",
		"/var/lib/kubelet": "", "/data/docker": "/data", "/absolute/member": "/data", "/relative": "/data", "/loop/x": "",
	} {
		if got := Locate(n.Machine, state.Folder{Path: name})[0].Mount; got != want {
			t.Errorf("%s is on %q, want %q", name, got, want)
		}
	}
}

func TestOnlyAMountThatWouldHideAFolderIsPending(t *testing.T) {
	for fstab, pending := range map[string]bool{
		"UUID=1 /data/etcd ext4 nofail 0 2\n":             true,
		"\r\n  UUID=1\t/data/\\145tcd/ ext4 defaults\r\n": true,
		"UUID=1 /data/etcd ext4 ro,noauto\r\n":            false,
		"#UUID=1 /data/etcd ext4 defaults\n":              false,
		"UUID=1 /data ext4 defaults\n/swap none swap sw":  false,
		"UUID=1 / ext4 defaults\nUUID=2 /data/etc ext4":   false,
		"/data/etcd /data/etcd none bind,nosuid\n":        false,
	} {
		n := fakenode.New(t)
		n.Write(table, rootDisk+dataDisk)
		n.Write("/etc/fstab", fstab)
		if err := CheckPlanned(n.Machine, state.Folder{Path: "/data/etcd/member"}); (err != nil) != pending {
			t.Errorf("%q: %v", fstab, err)
		}
	}
	n := fakenode.New(t)
	n.Write("/etc/systemd/system/local-fs.target.wants/data.mount", "[Mount]\nWhere=/data\n")
	if CheckPlanned(n.Machine, state.Folder{Path: "/data/etcd"}) == nil {
		t.Error("a mount unit is overlooked")
	}
}

// tickingClock calls a function whenever it is slept on.
type tickingClock struct {
	machine.Clock
	tick func()
}

func (c tickingClock) Sleep(ctx context.Context, duration time.Duration) error {
	defer c.tick()
	return c.Clock.Sleep(ctx, duration)
}

func TestABootWaitsForTheMountsOnRecord(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	const late = 10 * time.Minute
	mount := func(n *fakenode.Node) { n.Write(table, rootDisk+dataDisk+runtimeDisk) }
	for name, c := range map[string]struct {
		mounted, fstab string
		onlyRuntime    bool
		later          func(*fakenode.Node)
		waits          time.Duration
	}{
		"all are there":            {mounted: dataDisk + runtimeDisk},
		"a disk comes late":        {mounted: runtimeDisk, later: mount, waits: late},
		"the operator gives it up": {later: func(n *fakenode.Node) { n.Delete(state.MountsFile.Path) }, waits: late},
		"the runtime has its own":  {mounted: runtimeDisk, onlyRuntime: true},
		"the runtime's comes late": {mounted: dataDisk, onlyRuntime: true, later: mount, waits: late},
		"a new one never comes":    {mounted: dataDisk + runtimeDisk, fstab: "UUID=1 /var/lib/hyperkube ext4 nofail", waits: plannedPatience},
	} {
		n := fakenode.New(t)
		n.Write(state.MountsFile.Path, string(stored))
		n.Write(table, rootDisk+c.mounted)
		n.Write("/etc/fstab", c.fstab)
		start := n.Clock.Now()
		n.Clock = tickingClock{n.Clock, func() {
			if waited := n.Clock.Now().Sub(start); waited > late {
				t.Fatalf("%s: it waits for ever", name)
			} else if waited == late {
				c.later(n)
			}
		}}
		told := 0
		err := Await(t.Context(), n.Machine, c.onlyRuntime, func(error) { told++ })
		if waited := n.Clock.Now().Sub(start); err != nil || waited != c.waits || told != min(int(c.waits), 1) {
			t.Errorf("%s: %v, after %s and %d messages", name, err, waited, told)
		}
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	n := fakenode.New(t)
	n.Write(state.MountsFile.Path, string(stored))
	got, err := state.MountsFile.Read(n.Machine)
	want := []state.Folder{{Path: "/var/lib/hyperkube"}, {Path: "/data/etcd/member", Mount: "/data"}, {Path: "/var/lib/containerd", Mount: "/var/lib/containerd", Runtime: true}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func FuzzFstab(f *testing.F) {
	f.Add("UUID=1 /my\\040disk ext4 nofail 0 2\n# note\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, point := range fstabPoints(text) {
			if !strings.HasPrefix(point, "/") || point != path.Clean(point) {
				t.Errorf("%q is no mount point", point)
			}
		}
	})
}
