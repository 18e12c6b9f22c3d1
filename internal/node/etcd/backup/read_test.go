package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/formattest"
)

// sample returns the first format as it was first written, and its archive. Its keys and its database are only words.
func sample(t testing.TB) (compressed, plain []byte) {
	compressed, err := os.ReadFile("testdata/format1.tar.zst")
	if err == nil {
		plain, err = zstd.DecodeTo(nil, compressed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return compressed, plain
}

func readAll(data []byte) (*Manifest, error) {
	return read(bytes.NewReader(data), nil, Sinks{})
}

func TestTheFirstFormatOpensWhole(t *testing.T) {
	compressed, plain := sample(t)
	var snapshot strings.Builder
	b, err := read(bytes.NewReader(compressed), nil, Sinks{Snapshot: &snapshot})
	if err != nil {
		t.Fatal(err)
	}
	archive := tar.NewReader(bytes.NewReader(plain))
	_, err = archive.Next()
	manifest, readErr := io.ReadAll(archive)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, manifest, b)
	if !strings.HasPrefix(snapshot.String(), "the objects") || string(b.File(pkiDir+"sa.key").Data) != "the text of sa.key" || b.File("/absent") != nil {
		t.Errorf("the snapshot is %q, and the files %+v", &snapshot, b.Files)
	}

	m := &machine.Machine{Root: "testdata/format1"}
	settings, err := ReadSettings(m)
	last, _, lastErr := History(m)
	if settings != (Settings{Schedule: "daily", Dir: "/srv/safe", Keep: 3}) || last.File != "/srv/safe/one.tar.zst" || last.Time.Year() != 2026 || errors.Join(err, lastErr) != nil {
		t.Errorf("%+v, %+v, %v, %v", settings, last, err, lastErr)
	}
	wantError(t, CheckNoRestore(m), "restore /srv/safe/one.tar.zst --env kube-env")
}

func TestEveryCutAndEveryChangedByteIsFoundOrHarmless(t *testing.T) {
	whole, _ := sample(t)
	want, _ := readAll(whole)
	for i := range whole {
		if _, err := readAll(whole[:i]); err == nil {
			t.Errorf("the first %d of %d bytes passed", i, len(whole))
		}
		changed := slices.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		if got, err := readAll(changed); err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("a change to byte %d gave another backup", i)
		}
	}
}

func TestAFileAsPeopleDamageItIsRefusedWithTheCause(t *testing.T) {
	whole, plain := sample(t)
	// These keep each entry's length, as its header has it.
	edited := func(old, replacement string) []byte {
		if !bytes.Contains(plain, []byte(old)) || len(old) != len(replacement) {
			t.Fatalf("%q cannot become %q", old, replacement)
		}
		return zstd.EncodeTo(nil, bytes.Replace(plain, []byte(old), []byte(replacement), 1))
	}
	var other bytes.Buffer
	if err := tar.NewWriter(&other).WriteHeader(&tar.Header{Name: "usr/bin/hyperkube"}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		data    []byte
		message string
	}{
		{nil, "it is empty"},
		{whole[:len(whole)/2], "cut short"},
		{make([]byte, len(whole)), "not a backup"},
		{slices.Concat(whole[:len(whole)/2], make([]byte, len(whole)/2)), "damaged"},
		{slices.Concat(whole, whole), "something follows its end"},
		{slices.Concat(whole, []byte("Connection closed.\r\n")), "damaged"},
		{bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")), "as binary data"},
		{bytes.ToValidUTF8(whole, []byte("\ufffd")), "saved as text"},
		{slices.Concat([]byte("\ufeff"), whole), "saved as text"},
		{plain, "compress it again"},
		{slices.Concat([]byte("\x1f\x8b"), whole), "another kind of archive"},
		{[]byte("<html>404</html>"), "not a backup"},
		{slices.Concat(make([]byte, 16), []byte("\xed\xda\x0c\xed"), make([]byte, 4096)), "bare snapshot"},
		{zstd.EncodeTo(nil, other.Bytes()), `starts with "usr/bin/hyperkube"`},
		{edited(`"format": 1`, `"format": 3`), "it has format 3, and this release reads format 2"},
		{edited(`"format": 1`, `"format": 0`), "no format number"},
		{edited("the text of sa.key", "the test of sa.key"), "sa.key: its checksum differs"},
		{edited("the objects", "the abjects"), "etcd.db: its checksum differs"},
		{edited(`"/etc/kubernetes/kube-env"`, `"/etc/../../../../abc-env"`), "not a file that a backup may hold"},
		{edited(`"/etc/kubernetes/kube-env"`, `"/proc/sys/kernel/abc-env"`), "not a file that a backup may hold"},
		{edited(`"/etc/kubernetes/kube-env"`, `"/etc/kubernetes/kube-old"`), "that is missing"},
		{edited(`pki/sa.key"`, `pki/sa.old"`), "sa.key is missing"},
	} {
		_, err := readAll(c.data)
		wantError(t, err, c.message)
	}
}

func TestTheLimitsAreNamed(t *testing.T) {
	whole, _ := sample(t)
	for message, change := range map[string]func(*Manifest){
		"larger than 16 MiB":  func(b *Manifest) { b.Files[0].Size = maxFile + 1 },
		"larger than 256 GiB": func(b *Manifest) { b.Snapshot.Size = maxSnapshot + 1 },
		"more than 10000":     func(b *Manifest) { b.Files = make([]File, maxFiles+1) },
		"256 MiB in all": func(b *Manifest) {
			for i := range maxAllFiles / maxFile {
				b.Files = append(b.Files, File{Path: "/large" + strings.Repeat("r", i), Content: Content{Size: maxFile}})
			}
		},
	} {
		b, _ := readAll(whole)
		change(b)
		wantError(t, b.check(), message)
	}
}

func TestAnInterruptionIsNotBlamedOnTheFile(t *testing.T) {
	whole, _ := sample(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := read(interruptible{ctx, bytes.NewReader(whole)}, nil, Sinks{}); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

// The input is also compressed, since random bytes would not get past zstd.
func FuzzRead(f *testing.F) {
	whole, plain := sample(f)
	f.Add(whole)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, input := range [][]byte{data, zstd.EncodeTo(nil, data)} {
			var snapshot, again bytes.Buffer
			b, err := read(bytes.NewReader(input), nil, Sinks{Snapshot: &snapshot})
			if err != nil || len(b.Volumes) > 0 {
				continue
			}
			err = errors.Join(b.encode(&again, &snapshot), endArchive(&again))
			if _, readErr := readAll(again.Bytes()); err != nil || readErr != nil {
				t.Errorf("what was read cannot be written and read again: %v, %v", err, readErr)
			}
		}
	})
}
