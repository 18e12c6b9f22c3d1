package delta

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hyperpack/internal/model/installtree"
)

// The sample has each kind of piece but Zstd, whose bytes belong to one version of a module.
const (
	sampleFrom = "shop 1.0.0 (v1.37.2) (build a0ec64e1)"
	sampleTo   = "f69743283bb1e38443a2368ea3bc44a8ddf0dacd8149075baed54482dc63461c"
)

func value[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var sample = value(os.ReadFile("testdata/format1.delta"))

// installSample unpacks the release that the sample needs.
func installSample(t testing.TB) (Installed, string) {
	dir := t.TempDir()
	entries := tar.NewReader(value(gzip.NewReader(bytes.NewReader(value(os.ReadFile("testdata/format1-old.tar.gz"))))))
	for header, err := entries.Next(); err == nil; header, err = entries.Next() {
		if name := filepath.Join(dir, header.Name); header.Typeflag == tar.TypeReg {
			value(0, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, value(io.ReadAll(entries)), 0o644)))
		}
	}
	return Installed{
		Description: value(installtree.Describe(value(os.ReadFile(dir+"/"+ContentsPath)), value(os.ReadFile(dir+"/"+ReleasePath)))),
		Open:        func(path string) (*os.File, error) { return os.Open(filepath.Join(dir, path)) },
	}, dir
}

func read(file []byte) (*Delta, error) { return Read(bytes.NewReader(file), bytes.NewReader(file)) }

// apply fails the test if a delta is taken, and gives other files than it lists.
func apply(t *testing.T, file []byte, old Installed, dir string) (*Delta, error) {
	d, err := read(file)
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	if err := d.Rebuild(t.Context(), old, dir, func(path string, r io.Reader) error {
		content, err := io.ReadAll(r)
		sums[path] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}); err != nil {
		return nil, err
	}
	for _, file := range d.To.Files {
		if file.Link == "" && sums[file.Path] != file.SHA256 || sums[ContentsPath] != d.To.ID {
			t.Errorf("%s or the list is not as listed", file.Path)
		}
	}
	return d, nil
}

// sampleParts returns the sample's parts, and its data.
func sampleParts() (Parts, []byte) {
	d := value(read(sample))
	return Parts{
		Header: d.Header, Contents: d.documents[contentsSection], Release: d.documents[releaseSection],
		Script: value(readDocument(d.section(scriptSection))), Literals: d.sections[literalsSection],
	}, value(io.ReadAll(d.section(dataSection)))
}

// rewritten returns a delta whose checksum is right, whatever its parts.
func rewritten(parts Parts, data []byte) []byte {
	var file bytes.Buffer
	parts.Literals, parts.Data = io.NewSectionReader(parts.Literals, 0, parts.Literals.Size()), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	value(0, Write(&file, parts))
	return file.Bytes()
}

func TestTheFrozenSampleGivesItsRelease(t *testing.T) {
	old, dir := installSample(t)
	d := value(apply(t, sample, old, dir))
	if d.From.String() != sampleFrom || d.From.Kubernetes != "v1.37.2" || d.To.ID != sampleTo || d.To.Release.Name() != "shop 2.0.0 (v1.37.3)" {
		t.Errorf("it goes from %s to %s, %s", d.From, d.To.Release.Name(), d.To.ID)
	}
	if !Is(bytes.NewReader(sample)) || Is(strings.NewReader("hyperkube")) {
		t.Error("Is does not tell a delta from another file")
	}
}

func TestDamageAnywhereIsFoundWithNoOldRelease(t *testing.T) {
	_, headerStart, headerSize := value(read(sample)).sections[headerSection].Outer()
	for at := 0; at < len(sample); at += 1 + at/100 {
		changed := slices.Clone(sample)
		changed[at] ^= 0x41
		for _, file := range [][]byte{changed, sample[:at], append(slices.Clone(sample), 0)} {
			_, err := read(file)
			if !errors.Is(err, ErrDamaged) || int64(at) >= headerStart+headerSize && !strings.Contains(err.Error(), sampleFrom) {
				t.Fatalf("damage at byte %d: %v", at, err)
			}
		}
	}
}

func TestALaterFormatIsRefusedByItsNumber(t *testing.T) {
	file := bytes.Replace(sample, Magic, []byte("hyperkube delta 12\n"), 1)
	if _, err := read(file); !Is(bytes.NewReader(file)) || !strings.Contains(fmt.Sprint(err), "has format 12") {
		t.Error(err)
	}
}

func TestAWrongDeltaWithARightChecksumIsRefused(t *testing.T) {
	old, dir := installSample(t)
	for name, change := range map[string]func(*Parts, []byte){
		"other data":           func(_ *Parts, data []byte) { data[len(data)/2]++ },
		"a short script":       func(p *Parts, _ []byte) { p.Script = p.Script[:len(p.Script)-1] },
		"another release.json": func(p *Parts, _ []byte) { p.Release = append(p.Release, ' ') },
		"an unlisted source":   func(p *Parts, _ []byte) { p.Sources[0].Path = "etc/motd" },
		"a source in itself":   func(p *Parts, _ []byte) { p.Sources[0] = Source{Size: 1} },
		"too little room":      func(p *Parts, _ []byte) { p.Scratch = 10 },
		"a file twice": func(p *Parts, _ []byte) {
			p.Contents = bytes.Replace(p.Contents, []byte("images.tail"), []byte("images.head"), 1)
		},
	} {
		parts, data := sampleParts()
		change(&parts, data)
		if _, err := apply(t, rewritten(parts, data), old, dir); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), sampleFrom) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnUnfitOldReleaseIsRefusedBeforeAnyWrite(t *testing.T) {
	wantRefusal := func(d *Delta, old Installed, kind any) {
		t.Helper()
		err := d.Rebuild(t.Context(), old, t.TempDir(), func(path string, _ io.Reader) error { return errors.New("it wrote " + path) })
		if !errors.As(err, kind) || !strings.Contains(err.Error(), sampleFrom) {
			t.Errorf("got %v, want a %T", err, kind)
		}
	}
	d := value(read(sample))
	old, dir := installSample(t)
	wantRefusal(d, Installed{Description: &d.To, Open: old.Open}, new(*WrongBaseError))

	other := value(read(sample))
	other.Zstd = "v0.0.1"
	wantRefusal(other, old, new(error))

	binary := filepath.Join(dir, installtree.Binary)
	value(0, os.WriteFile(binary, append(value(os.ReadFile(binary)), 0), 0o644))
	wantRefusal(d, old, new(*DamagedBaseError))
	value(0, os.Remove(binary))
	wantRefusal(d, old, new(*DamagedBaseError))
}

func TestAFullDiskOrAnInterruptionIsNotCalledDamage(t *testing.T) {
	old, dir := installSample(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, test := range []struct {
		want  error
		write func(string, io.Reader) error
	}{
		{syscall.ENOSPC, func(string, io.Reader) error { return syscall.ENOSPC }},
		{errUnread, func(string, io.Reader) error { return nil }},
		{context.Canceled, func(_ string, r io.Reader) error {
			cancel()
			_, err := bufio.NewReader(r).WriteTo(io.Discard)
			return err
		}},
	} {
		if err := value(read(sample)).Rebuild(ctx, old, dir, test.write); !errors.Is(err, test.want) || errors.Is(err, ErrDamaged) {
			t.Errorf("got %v, want %v", err, test.want)
		}
	}
}

// FuzzRead changes the file, and also its parts, which the checksum would otherwise shield.
func FuzzRead(f *testing.F) {
	parts, data := sampleParts()
	f.Add(sample, value(json.Marshal(parts.Header)), parts.Contents, parts.Script, data)
	old, dir := installSample(f)
	f.Fuzz(func(t *testing.T, file, header, contents, script, data []byte) {
		if _, err := read(file); err == nil && !bytes.Equal(file, sample) {
			t.Error("a changed file was taken")
		}
		changed := Parts{Contents: contents, Release: parts.Release, Script: script, Literals: parts.Literals}
		if json.Unmarshal(header, &changed.Header) == nil {
			_, _ = apply(t, rewritten(changed, data), old, dir)
		}
	})
}

func TestOnlyAWholeDeltaHasTheRightSize(t *testing.T) {
	longer := append(slices.Clone(sample), "signature"...)
	for size := len(Magic); size <= len(longer); size++ {
		if err := CheckSize(bytes.NewReader(longer[:size]), int64(size)); errors.Is(err, ErrDamaged) == (size == len(sample)) {
			t.Fatalf("%d of %d bytes: %v", size, len(sample), err)
		}
	}
	if err := CheckSize(strings.NewReader("a bundle"), 8); err != nil {
		t.Error(err)
	}
}

func TestRebuildingLeavesTheCollectorAlone(t *testing.T) {
	const percent = 77
	defer debug.SetGCPercent(debug.SetGCPercent(percent))
	old, dir := installSample(t)
	value(0, value(read(sample)).Rebuild(t.Context(), old, dir, func(_ string, r io.Reader) error {
		if got := debug.SetGCPercent(percent); got != percent {
			t.Errorf("the GC percent is %d", got)
		}
		_, err := io.Copy(io.Discard, r)
		return err
	}))
}
