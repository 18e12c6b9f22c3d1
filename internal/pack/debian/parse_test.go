package debian

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/testkit/debiantest"
)

const (
	oneLineSources = `# deb http://commented.test/debian trixie main
deb-src http://source.test/debian trixie main
deb [ arch=amd64 ] http://one.test/debian/ bookworm main contrib # the usual
deb http://one.test/debian bookworm-updates main
deb [signed-by=/etc/apt/keyrings/vendor.gpg] http://vendor.test/debian bookworm main
deb http://docker.test/linux/debian bookworm stable
deb http://vendor.test/apt bookworm main
deb http://ubuntu.test/debian noble main
deb cdrom:/debian bookworm main
`
	stanzaSources = `Types: deb deb-src
# A comment inside.
uris: mirror+file:///etc/apt/mirrors/debian.list
Suites: bookworm
Components: main

Types: deb
URIs: http://disabled.test/debian
Suites: trixie
Components: main
Enabled: no

Types: deb
URIs: http://disabled.test/debian
Suites: trixie
Components: main
Enabled: disable

Types: deb
URIs:
 http://safe.test/security
Suites: bookworm-security
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
`
)

func aptFolder(oneLine, stanzas string) fstest.MapFS {
	return fstest.MapFS{
		"sources.list":                  {Data: []byte(oneLine)},
		"sources.list.d/debian.sources": {Data: []byte(stanzas)},
		"sources.list.d/old.list.save":  {Data: []byte("deb http://saved.test/debian trixie main\n")},
		"sources.list.d/a copy.list":    {Data: []byte("deb http://copied.test/debian trixie main\n")},
		"sources.list.d/.hidden.list":   {Data: []byte("deb http://hidden.test/debian trixie main\n")},
		"mirrors/debian.list":           {Data: []byte("# Nearest first.\nhttps://two.test/debian\tpriority:1\n")},
	}
}

func TestMirrorChoice(t *testing.T) {
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	host := mirrors{MainArchive: {"http://one.test/debian", "https://two.test/debian"}, SecurityArchive: {"http://safe.test/security"}}
	for _, test := range []struct {
		client Client
		want   mirrors
	}{
		{Client{AptSources: aptFolder(oneLineSources, stanzaSources)}, host},
		{Client{AptSources: aptFolder(windows(oneLineSources), windows(stanzaSources))}, host},
		{Client{AptSources: fstest.MapFS{}}, mirrors{}},
		{
			Client{Mirror: "http://own.test/a/debian/", AptSources: aptFolder(oneLineSources, "")},
			mirrors{MainArchive: {"http://own.test/a/debian"}, SecurityArchive: {"http://own.test/a/debian-security", "http://own.test/a/debian"}},
		},
		{Client{Mirror: "http://a.test, http://b.test"}, mirrors{MainArchive: {"http://a.test"}, SecurityArchive: {"http://b.test"}}},
	} {
		got, err := test.client.mirrors()
		if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

func FuzzAptSources(f *testing.F) {
	f.Add(oneLineSources, stanzaSources)
	f.Fuzz(func(t *testing.T, oneLine, stanzas string) {
		for _, address := range hostMirrors(aptFolder(oneLine, stanzas))[MainArchive] {
			if err := fetch.CheckURL(join(address, "dists")); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestKeyrings(t *testing.T) {
	builtIn, err := readKeyring(nil)
	if err != nil || len(builtIn) != 6 {
		t.Fatalf("%d keys are built in: %v", len(builtIn), err)
	}
	var armoured bytes.Buffer
	for _, key := range builtIn[:2] {
		writer, _ := armor.Encode(&armoured, openpgp.PublicKeyType, nil)
		if err := key.Serialize(writer); err != nil || writer.Close() != nil {
			t.Fatal(err)
		}
		armoured.WriteString("\n")
	}
	saved := "\ufeff" + strings.ReplaceAll(armoured.String(), "\n", "\r\n")
	if keys, err := readKeyring([]byte(saved)); err != nil || len(keys) != 2 {
		t.Errorf("read %d of two armoured keys: %v", len(keys), err)
	}
}

func FuzzRelease(f *testing.F) {
	f.Add("Suite: s\nDate: Mon, 1 Sep 2025 12:00:00 UTC\nValid-Until: Tue, 02 Sep 2025 12:00:00 GMT\nSHA256:\n " + strings.Repeat("a", 64) + " 12 main/x\n")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseRelease([]byte(text), "s")
		if err != nil {
			return
		}
		for _, index := range parsed.indexes {
			if len(index.sha256) != 64 || strings.ContainsAny(index.sha256, "./") || index.size < 0 {
				t.Errorf("accepted %v, which would name a file in the cache", index)
			}
		}
	})
}

func TestAParagraphHasALimit(t *testing.T) {
	_, err := readOneParagraph([]byte("Name: value\n" + strings.Repeat(" more\n", maxParagraph/5)))
	wantError(t, err, "longer than 4 MiB")
}

var (
	sample       = debiantest.Package{Name: "sample", Fields: "Replaces: aa (<< 1), bb\n", Files: []debiantest.File{debiantest.Regular("./file", "text")}}
	sampleLocked = Package{Name: "sample", Version: "1.0-1", Arch: "amd64"}
)

func readSample(deb []byte) (text string, control Control, err error) {
	control, err = readDeb(bytes.NewReader(deb), sampleLocked, func(_ *tar.Header, r io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(r, 100))
		text = string(data)
		return err
	})
	return text, control, err
}

func TestReadDeb(t *testing.T) {
	deb := sample.Deb("amd64")
	text, control, err := readSample(deb)
	if err != nil || text != "text" || !control.Replaces(Package{Name: "aa", Version: "0.9"}) || !strings.HasSuffix(control.MD5Sums, "  file\n") {
		t.Errorf("got %q, %+v, %v", text, control, err)
	}
	swap := func(old, replacement string) []byte { return bytes.Replace(deb, []byte(old), []byte(replacement), 1) }
	if _, _, err := readSample(swap("4         `\n2.0\n", "9         `\n2.1\nmore\n\n")); err != nil {
		t.Errorf("a later minor version: %v", err)
	}
	bomb := sample
	bomb.Fields = "Long: " + strings.Repeat("x", maxControl) + "\n"
	for want, damaged := range map[string][]byte{
		"not a .deb":             []byte("<html>"),
		"ends before its data":   deb[:80],
		"has no size":            swap("4         `", "-4        `"),
		"cut short":              swap("4         `", "9999999999`"),
		"its format is":          swap("2.0\n", "3.0\n"),
		"start with debian-bin":  swap("debian-binary", "_other-member"),
		`member "unknown.tar"`:   swap("control.tar", "unknown.tar"),
		"no control.tar":         swap("control.tar", "_other.part"),
		"not xz, gzip or zstd":   swap("data.tar    ", "data.tar.bz2"),
		"not what the lock says": sample.Deb("arm64"),
		"more than 16 MiB":       bomb.Deb("amd64"),
	} {
		_, _, err := readSample(damaged)
		wantError(t, err, want)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	read := func(data []byte, extension string) (string, error) {
		plain, err := decompress(bytes.NewReader(data), extension)
		if err != nil {
			return "", err
		}
		defer plain.Close()
		text, err := io.ReadAll(plain)
		return string(text), err
	}
	var packed bytes.Buffer
	writer, _ := xz.WriterConfig{DictCap: 4096}.NewWriter(&packed)
	if _, err := io.WriteString(writer, "text"); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	for extension, data := range map[string][]byte{".xz": packed.Bytes(), ".zst": zstd.EncodeTo(nil, []byte("text"))} {
		if text, err := read(data, extension); text != "text" {
			t.Errorf("%s: got %q, %v", extension, text, err)
		}
	}
	// Headers that ask for a window of 1 GiB.
	block := packed.Bytes()[12:24]
	block[4] = 36
	binary.LittleEndian.PutUint32(block[8:], crc32.ChecksumIEEE(block[:8]))
	_, err := read(packed.Bytes(), ".xz")
	wantError(t, err, "dictionary size exceeds")
	_, err = read([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 1, 0, 0}, ".zst")
	wantError(t, err, "window size exceeded")
}

func FuzzDeb(f *testing.F) {
	f.Add(sample.Deb("amd64"))
	f.Fuzz(func(t *testing.T, deb []byte) {
		if _, control, err := readSample(deb); err == nil && !strings.Contains(control.Text, "sample") {
			t.Errorf("accepted another package: %q", control.Text)
		}
	})
}
