package foldertar

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

const part = "volumes/one"

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// describe lists all that must be kept of a folder.
func describe(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		must(t, err)
		stat := info.Sys().(*syscall.Stat_t)
		text := fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, info.ModTime().UnixNano())
		if target, err := os.Readlink(name); err == nil {
			text += target
		} else if info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			must(t, err)
			text += fmt.Sprint(" ", stat.Nlink, len(data), crc32.ChecksumIEEE(data), " sparse:", stat.Blocks*blockSize < info.Size()/2)
		}
		value := make([]byte, 16)
		n, _ := unix.Lgetxattr(name, "user.note", value)
		all[strings.TrimPrefix(name, dir)] = text + string(value[:max(n, 0)])
		return nil
	}))
	return all
}

func randomFolder(t *testing.T, random *rand.Rand) string {
	top := t.TempDir()
	folders, files := []string{top}, []string{}
	for i := range 40 {
		base := []string{"plain", "not \xff UTF-8\n", strings.Repeat("long", 60), " " + standIn + "major=1", "-rf", "one.end"}[random.IntN(6)]
		name := filepath.Join(folders[random.IntN(len(folders))], fmt.Sprint(base, i))
		switch kind := random.IntN(7); {
		case kind == 0:
			must(t, os.Mkdir(name, 0o700), unix.Chmod(name, 0o2750))
			folders = append(folders, name)
		case kind == 1:
			must(t, os.Symlink([]string{"/etc", "../..", "absent"}[random.IntN(3)], name))
		case kind == 2:
			must(t, unix.Mkfifo(name, 0o640))
		case kind == 3 && len(files) > 0:
			must(t, os.Link(files[random.IntN(len(files))], name))
			continue
		case kind == 4:
			file, err := os.Create(name)
			must(t, err)
			for range random.IntN(4) {
				_, err = file.WriteAt([]byte("data"), random.Int64N(1<<20))
				must(t, err)
			}
			must(t, file.Truncate(1<<20+random.Int64N(2)*random.Int64N(9999)), file.Close())
			files = append(files, name)
		default:
			// A database's zeros must not become holes.
			must(t, os.WriteFile(name, append(make([]byte, random.IntN(2)*300_000), base[:random.IntN(3)]...), 0o600))
			files = append(files, name)
		}
		if os.Geteuid() == 0 {
			must(t, os.Lchown(name, random.IntN(3)*3_000_000, i))
		}
		// Not every file system, nor every kind of file, takes one.
		_ = unix.Lsetxattr(name, "user.note", []byte("a\x00\xff"), 0)
	}
	for _, name := range files {
		must(t, unix.Chmod(name, 0o600|random.Uint32N(0o7777)), os.Chtimes(name, time.Time{}, time.Unix(random.Int64N(2e9), random.Int64N(1e9))))
	}
	return top
}

func TestAFolderComesBackAsItWas(t *testing.T) {
	for seed := range uint64(8) {
		dir, back := randomFolder(t, rand.New(rand.NewPCG(seed, 0))), t.TempDir()
		var archive, copied bytes.Buffer
		must(t, Write(t.Context(), &archive, dir, part))
		want, stream := describe(t, dir), bytes.NewBufferString(archive.String()+"what follows")
		changed, err := Copy(&copied, stream, part)
		if must(t, err); changed || stream.String() != "what follows" || !bytes.Equal(copied.Bytes(), archive.Bytes()) {
			t.Errorf("seed %d: changed is %t, and %d bytes are left", seed, changed, stream.Len())
		}
		must(t, Extract(&copied, part, back+"/ours"))
		if diff := cmp.Diff(want, describe(t, back+"/ours")); diff != "" {
			t.Errorf("seed %d: %s", seed, diff)
		}
		if version, _ := exec.Command("tar", "--version").Output(); bytes.Contains(version, []byte("GNU")) {
			gnu := exec.Command("tar", "-xp", "--xattrs", "--numeric-owner", "--delay-directory-restore", "-C", back)
			gnu.Stdin = bytes.NewReader(append(archive.Bytes(), make([]byte, 2*blockSize)...))
			if said, err := gnu.CombinedOutput(); err != nil {
				t.Fatalf("seed %d: %v: %s", seed, err, said)
			}
			if diff := cmp.Diff(want, describe(t, back+"/"+part)); diff != "" {
				t.Errorf("seed %d, with tar: %s", seed, diff)
			}
		}
	}
}

func TestAHoleTakesNoRoomInTheArchive(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/huge", []byte("start"), 0o600), os.Truncate(dir+"/huge", 1<<40))
	var archive bytes.Buffer
	must(t, Write(t.Context(), &archive, dir, part))
	size, err := Size(t.Context(), dir)
	if must(t, err); archive.Len() > 1<<20 || size > 1<<20 {
		t.Errorf("the archive has %d bytes, and the folder takes %d", archive.Len(), size)
	}
	_, err = Copy(io.Discard, &archive, part)
	must(t, err)
}

// meddler changes the folder once the header of its file has been written.
type meddler struct {
	bytes.Buffer
	change func() error
}

func (m *meddler) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(part+"/file")) {
		if err := m.change(); err != nil {
			return 0, err
		}
	}
	return m.Buffer.Write(p)
}

func TestAChangeDuringTheCopyIsReportedAndSpoilsNoArchive(t *testing.T) {
	for name, change := range map[string]func(file string) error{
		"shrinks": func(file string) error { return os.Truncate(file, 1) },
		"grows":   func(file string) error { return os.WriteFile(file, make([]byte, 9999), 0o600) },
		"goes":    os.Remove,
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/file", []byte("some data"), 0o600))
		archive := &meddler{change: func() error { return change(dir + "/file") }}
		must(t, Write(t.Context(), archive, dir, part))
		if changed, err := Copy(io.Discard, archive, part); err != nil || !changed {
			t.Errorf("a file that %s: %t, %v", name, changed, err)
		}
	}
}

func archiveOf(t testing.TB, headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	must(t, w.WriteHeader(&tar.Header{Name: part + "/", Typeflag: tar.TypeDir, Mode: 0o700, Uid: os.Getuid(), Gid: os.Getgid()}))
	for _, header := range append(headers, tar.Header{Name: part + endSuffix}) {
		header.Uid, header.Gid = os.Getuid(), os.Getgid()
		must(t, w.WriteHeader(&header))
	}
	return data.Bytes()
}

// extractBeside fails the test if anything beside the new folder changes.
func extractBeside(t *testing.T, archive []byte) error {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/outside", 0o755), os.WriteFile(dir+"/outside/secret", []byte("text"), 0o600))
	before := describe(t, dir+"/outside")
	err := Extract(bytes.NewReader(archive), part, dir+"/new")
	entries, _ := os.ReadDir(dir)
	if diff := cmp.Diff(before, describe(t, dir+"/outside")); diff != "" || len(entries) != 2 {
		t.Errorf("beside the folder are %v: %s", entries, diff)
	}
	return err
}

func TestNoEntryLeavesItsFolder(t *testing.T) {
	out := tar.Header{Name: part + "/out", Typeflag: tar.TypeSymlink, Linkname: "../outside"}
	for name, headers := range map[string][]tar.Header{
		"dots":                       {{Name: part + "/../outside/new"}},
		"an absolute name":           {{Name: "/" + part + "/new"}},
		"another part":               {{Name: "volumes/other/new"}},
		"behind a link":              {out, {Name: part + "/out/new"}},
		"behind a folder's namesake": {{Name: part + "/out/", Typeflag: tar.TypeDir}, out, {Name: part + "/out/new"}},
		"a hard link with dots":      {{Name: part + "/new", Typeflag: tar.TypeLink, Linkname: part + "/../outside/secret"}},
		"a hard link through a link": {out, {Name: part + "/new", Typeflag: tar.TypeLink, Linkname: part + "/out/secret"}},
		"a device":                   {{Name: part + "/disk", Typeflag: tar.TypeBlock}},
	} {
		if extractBeside(t, archiveOf(t, headers...)) == nil {
			t.Errorf("%s passed", name)
		}
	}
	// A name that comes twice replaces the link, and is not written through it.
	out.Linkname += "/secret"
	must(t, extractBeside(t, archiveOf(t, out, tar.Header{Name: out.Name, Mode: 0o777})))
}

func TestEveryCutIsFound(t *testing.T) {
	whole := archiveOf(t, tar.Header{Name: part + "/file"})
	for cut := 0; cut < len(whole); cut += blockSize / 2 {
		if _, err := Copy(io.Discard, bytes.NewReader(whole[:cut]), part); err == nil {
			t.Errorf("the first %d bytes passed", cut)
		}
	}
}

func FuzzExtract(f *testing.F) {
	f.Add("out", "../outside", byte(tar.TypeSymlink), "out/secret", "", byte(tar.TypeReg))
	f.Add("a", "", byte(tar.TypeDir), "a/b", part+"/a", byte(tar.TypeLink))
	f.Fuzz(func(t *testing.T, first, firstLink string, firstKind byte, second, secondLink string, secondKind byte) {
		headers := []tar.Header{
			{Name: part + "/" + first, Linkname: firstLink, Typeflag: firstKind, Mode: 0o777},
			{Name: part + "/" + second, Linkname: secondLink, Typeflag: secondKind, Mode: 0o777},
		}
		for _, header := range headers {
			if tar.NewWriter(io.Discard).WriteHeader(&header) != nil || header.Typeflag == tar.TypeXGlobalHeader {
				return
			}
		}
		_ = extractBeside(t, archiveOf(t, headers...))
	})
}
