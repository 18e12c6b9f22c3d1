package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/foldertar"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

// folders is a source of the volumes shop/a and shop/b, which are on the node itself.
type folders struct {
	*runningnode.Node
	size int64
	// instead, if set, sends shop/b.
	instead func(send func(path string) error, to io.Writer) error
}

func withFolders(n *runningnode.Node) *folders {
	n.Write(builtin.VolumeDir+"/a/rows", "the rows of a")
	n.Write(builtin.VolumeDir+"/b/rows", "the rows of b")
	return &folders{Node: n, size: 1 << 20}
}

func (f *folders) Survey(context.Context, *machine.Machine, *state.Node) (groups [][]Volume, _ []string) {
	for _, name := range []string{"a", "b"} {
		groups = append(groups, []Volume{{Claim: "shop/" + name, Node: "node1", Path: builtin.VolumeDir + "/" + name, Size: f.size}})
	}
	return groups, nil
}

func (f *folders) Send(ctx context.Context, group []Volume, to io.Writer, received io.Reader) error {
	send := func(dir string) error {
		return Compress(to, func(plain io.Writer) error { return foldertar.Write(ctx, plain, f.Path(dir), PartName(dir)) })
	}
	if f.instead != nil && group[0].Claim == "shop/b" {
		return f.instead(send, to)
	}
	if err := send(group[0].Path); err != nil {
		return err
	}
	_, err := io.ReadAll(received)
	return err
}

func (*folders) Close(context.Context) {}

func (f *folders) backUp(target string) string {
	f.T.Helper()
	f.Pass(time.Hour)
	file, err := WriteWithVolumes(f.T.Context(), f.Machine, target, f)
	f.Must(err)
	return file
}

func (f *folders) files() []string { return state.Union(OwnFiles(f.Machine, state.BackupDir, "node1")) }

// rowsIn returns the file that each volume has, and the manifest.
func rowsIn(t *testing.T, m *machine.Machine, source Source) (rows []string, b *Manifest) {
	t.Helper()
	b, err := source.Read(t.Context(), m, Sinks{Volume: func(v Volume, copyTo func(io.Writer) error) error {
		var part bytes.Buffer
		dir := t.TempDir() + "/volume"
		err := errors.Join(copyTo(&part), foldertar.Extract(&part, PartName(v.Path), dir))
		data, _ := os.ReadFile(dir + "/rows")
		rows = append(rows, string(data))
		return err
	}})
	if err != nil {
		t.Fatal(err)
	}
	return rows, b
}

func TestAVolumeThatFailsIsLeftOutAndNamed(t *testing.T) {
	const b = builtin.VolumeDir + "/b"
	for why, instead := range map[string]func(func(string) error, io.Writer) error{
		"the cable is out": func(_ func(string) error, to io.Writer) error {
			_, _ = io.WriteString(to, zstdMagic)
			return errors.New("the cable is out")
		},
		"unexpected EOF":            func(func(string) error, io.Writer) error { return nil },
		"does not belong":           func(send func(string) error, _ io.Writer) error { return send(builtin.VolumeDir + "/a") },
		"something follows its end": func(send func(string) error, _ io.Writer) error { return errors.Join(send(b), send(b)) },
	} {
		f := withFolders(controlPlane(t, ""))
		f.instead = instead
		file := f.backUp("")
		rows, read := rowsIn(t, f.Machine, Source{File: file})
		last, _ := Newest(f.Machine)
		if flaws := strings.Join(Flaws(last), "\n"); !slices.Equal(rows, []string{"the rows of a"}) || len(read.LeftOut) != 1 ||
			!strings.HasSuffix(file, "-partial.tar.zst") || !strings.Contains(flaws, "shop/b: ") || !strings.Contains(flaws, why) {
			t.Errorf("%s: %s has %q, and %q", why, file, rows, flaws)
		}
	}
}

func TestVolumesNeverTakeTheRoomThatTheNodeNeeds(t *testing.T) {
	const gib = 1 << 30
	for name, c := range map[string]struct {
		lines, disk string
		free        int64
		fits        bool
	}{
		"above the kubelet's 15%":  {"", "/", 18 * gib, true},
		"below the kubelet's 15%":  {"", "/", 17 * gib, false},
		"below the operator's 20%": {"KUBELET_ARGS: --eviction-hard=memory.available<90%,nodefs.available<20%\n", "/", 22 * gib, false},
		"above the operator's 1Gi": {"KUBELET_ARGS: --eviction-hard=nodefs.available<1Gi\n", "/", 4 * gib, true},
		"a disk of its own":        {"", state.BackupDir, 3 * gib, true},
		"a small disk of its own":  {"", state.BackupDir, 2 * gib, false},
	} {
		f := withFolders(controlPlane(t, c.lines))
		f.Write(state.BackupDir+"/.keep", "")
		f.size, f.Free[c.disk] = gib, c.free
		rows, b := rowsIn(t, f.Machine, Source{File: f.backUp("")})
		// Without volumes it keeps the format that earlier releases read.
		if c.fits != (len(rows) == 2) || c.fits == (b.Format == clusterFormat) || c.fits == strings.Contains(f.Said(), "there is no room") {
			t.Errorf("%s: format %d has %q, and it said %q", name, b.Format, rows, f.Said())
		}
	}
}

func TestAVolumeThatOutgrowsTheDiskLeavesTheClusterAlone(t *testing.T) {
	f := withFolders(controlPlane(t, ""))
	noise := make([]byte, 17<<20)
	_, _ = rand.Read(noise)
	f.Write(builtin.VolumeDir+"/b/rows", string(noise))
	f.instead = func(send func(string) error, _ io.Writer) error {
		f.Free["/"] = 15 << 30
		return send(builtin.VolumeDir + "/b")
	}
	if rows, _ := rowsIn(t, f.Machine, Source{File: f.backUp("")}); len(rows) > 0 || !strings.Contains(f.Said(), "shop/a, shop/b: there is no room") {
		t.Errorf("it has %d volumes, and said %q", len(rows), f.Said())
	}
}

func TestPartialBackupsPushOutNoLastWholeOne(t *testing.T) {
	f := withFolders(controlPlane(t, ""))
	f.Must(Record{Keep: 1}.Do(t.Context(), f.Machine))
	f.backUp("")
	whole, named := f.backUp(""), f.backUp("/etc/named")
	f.instead = func(func(string) error, io.Writer) error { return errors.New("it is off") }
	f.backUp("")
	if diff := cmp.Diff([]string{whole, f.backUp("")}, f.files()); diff != "" {
		t.Error(diff)
	}
	beside := f.backUp(named)
	if rows, _ := rowsIn(t, f.Machine, Source{File: named}); len(rows) != 2 || beside != named+"-partial" {
		t.Errorf("%s has %q, and the new one is %s", named, rows, beside)
	}
	f.instead = nil
	if diff := cmp.Diff([]string{f.backUp("")}, f.files()); diff != "" {
		t.Error(diff)
	}
}

func TestABackupThatDoesNotReadBackGetsNoName(t *testing.T) {
	_, recipient := newKey(t)
	for _, recipients := range []string{"", recipient} {
		f := withFolders(controlPlane(t, ""))
		f.Must(Record{Keep: 1, Recipients: recipients}.Do(t.Context(), f.Machine))
		good := f.backUp("")
		f.instead = func(send func(string) error, _ io.Writer) error {
			file, err := os.OpenFile(f.Path(path.Join(state.BackupDir, unfinishedName("node1"))), os.O_WRONLY, 0)
			f.Must(err)
			_, err = file.WriteAt([]byte("a bad sector"), 100)
			return errors.Join(err, file.Close(), send(builtin.VolumeDir+"/b"))
		}
		f.Pass(time.Hour)
		_, err := WriteWithVolumes(t.Context(), f.Machine, "", f)
		wantError(t, err, "did not read back")
		if last, _ := Newest(f.Machine); last.File != good || !slices.Equal(f.files(), []string{good}) {
			t.Errorf("the newest is %s, of %v", last.File, f.files())
		}
	}
}

func TestNoVolumeOfABackupIsOutsideTheirFolder(t *testing.T) {
	whole, _ := sample(t)
	for _, dir := range []string{component.PKIDir, builtin.VolumeDir, builtin.VolumeDir + "/../etcd", builtin.VolumeDir + "/.staged", builtin.VolumeDir + "2/a"} {
		b, _ := readAll(whole)
		b.Volumes = []Volume{{Claim: "shop/a", Node: "node1", Path: dir}}
		wantError(t, b.check(), "not a volume that a backup may hold")
	}
}
