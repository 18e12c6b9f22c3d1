package installed

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/node/release/bundle"
)

// Both were written by the first release, from stand-in binaries. Never write them again.
var (
	// A machine's /usr, with v1.37.1 in use and v1.37.0 before it.
	//go:embed testdata/format1-installed.tar.zst
	format1Installed []byte
	// The bundle of v1.37.2.
	//go:embed testdata/format1-bundle.tar.zst
	format1Bundle []byte
)

func TestAFormat1MachineRollsBackAndTakesAFormat1Bundle(t *testing.T) {
	root := scratch(t)
	unpack(t, root, format1Installed)
	m := open(t, root)
	wantInUse(t, root, "v1.37.1")

	must(t, errors.Join(m.StagePrevious(), m.Switch(), m.Commit()))
	wantInUse(t, root, "v1.37.0")

	b, err := bundle.Verify(t.Context(), bytes.NewReader(format1Bundle))
	must(t, err)
	must(t, install(t, m, b, (*Store).Commit))
	wantInUse(t, root, "v1.37.2")
}

// wantInUse goes by the release's own list of files, since today's units may differ from its.
func wantInUse(t *testing.T, root, version string) {
	t.Helper()
	if got := wantWhole(t, root); got != version {
		t.Fatalf("%s is in use, and not %s", got, version)
	}
	slot, err := open(t, root).Current()
	must(t, err)
	if len(slot.Files) == 0 {
		t.Fatalf("%s lists no files", version)
	}
	for _, file := range slot.Files {
		data, err := os.ReadFile(filepath.Join(root, file.Path))
		if err != nil || file.Link == "" && fmt.Sprintf("%x", sha256.Sum256(data)) != file.SHA256 {
			t.Errorf("%s is not that of %s (%v)", file.Path, version, err)
		}
	}
}

func unpack(t *testing.T, root string, compressed []byte) {
	plain, err := zstd.DecodeTo(nil, compressed)
	must(t, err)
	for reader := tar.NewReader(bytes.NewReader(plain)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		data, err := io.ReadAll(reader)
		must(t, err)
		switch path := filepath.Join(root, header.Name); header.Typeflag {
		case tar.TypeDir:
			must(t, os.Mkdir(path, 0o755))
		case tar.TypeSymlink:
			must(t, os.Symlink(header.Linkname, path))
		default:
			must(t, os.WriteFile(path, data, header.FileInfo().Mode()))
		}
	}
}
