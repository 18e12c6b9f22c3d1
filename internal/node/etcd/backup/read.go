package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/model/component"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	notOne    = "it is not a backup"
	nameOne   = "name a file from `hyperkube node backup`"
	another   = "copy it again as binary data, or take an earlier backup"
)

// Read checks a whole backup, and returns its manifest with the files' data. etcd's snapshot goes to the
// writer as it comes, so that is good only if there is no error.
func Read(ctx context.Context, from io.Reader, snapshot io.Writer) (*Manifest, error) {
	plain, err := decompress(interruptible{ctx, from})
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	b, err := readManifest(archive)
	if err != nil {
		return nil, err
	}
	for i, file := range b.Files {
		var data bytes.Buffer
		if err := readEntry(archive, filesName+file.Path, file.Content, &data); err != nil {
			return nil, err
		}
		b.Files[i].Data = data.Bytes()
	}
	if err := readEntry(archive, snapshotName, b.Snapshot, snapshot); err != nil {
		return nil, err
	}
	// zstd's checksum, which also covers the manifest, comes after the archive's closing blocks.
	const mostPadding = 1 << 20
	rest, err := io.ReadAll(io.LimitReader(plain, mostPadding))
	if err == nil && (len(rest) == mostPadding || len(bytes.Trim(rest, "\x00")) > 0) {
		err = errors.New("something follows its end")
	}
	if err != nil {
		return nil, damaged("at its end", err)
	}
	return b, nil
}

func decompress(from io.Reader) (*zstd.Decoder, error) {
	buffered := bufio.NewReader(from)
	const tarBlock = 512
	start, err := buffered.Peek(tarBlock)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	starts := func(text string) bool { return bytes.HasPrefix(start, []byte(text)) }
	switch {
	case starts(zstdMagic):
		return zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
	case len(start) == 0:
		return nil, errors.New("it is empty; " + another)
	case starts(manifestName + "\x00"):
		return nil, errors.New("it has been decompressed; compress it again with `zstd`")
	case starts("\x1f\x8b"), starts("PK\x03\x04"), starts("\xfd7zXZ"), starts("BZh"):
		return nil, errors.New(notOne + ", but another kind of archive; if a backup is inside, unpack it")
	case len(start) > 20 && string(start[16:20]) == "\xed\xda\x0c\xed":
		return nil, errors.New(notOne + ", but a bare snapshot of etcd, which lacks the cluster's keys; " + nameOne)
	case starts("\xef\xbb\xbf"), starts("\xff\xfe"), starts("\xfe\xff"), starts("(\xef\xbf\xbd"), starts("(\xc2\xb5"):
		return nil, errors.New("it has been saved as text; " + another)
	}
	return nil, errors.New(notOne + ", or its start is damaged; " + nameOne)
}

func readManifest(archive *tar.Reader) (*Manifest, error) {
	header, err := archive.Next()
	switch {
	case err != nil:
		return nil, damaged("at its start", err)
	case header.Name != manifestName:
		return nil, fmt.Errorf("%s: it starts with %.80q, not %s; %s", notOne, header.Name, manifestName, nameOne)
	case header.Size > maxManifest:
		return nil, damaged("in "+manifestName, fmt.Errorf("that is larger than %d MiB", maxManifest>>20))
	}
	data, err := io.ReadAll(archive)
	// The number comes first, since another format may give a key another type.
	var numbered struct{ Format int }
	if err == nil {
		err = json.Unmarshal(data, &numbered)
	}
	if err == nil && numbered.Format > format {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d; install the release that wrote it",
			numbered.Format, format)
	}
	var b Manifest
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return nil, damaged("in "+manifestName, err)
	}
	return &b, nil
}

// requiredKeys are the keys that nodes and tokens depend on. A backup without them is refused.
var requiredKeys = []string{"ca.crt", "front-proxy-ca.crt", "etcd/ca.crt", "sa.key", "sa.pub"}

// check enforces the limits, both when a backup is written and when it is read.
func (b *Manifest) check() error {
	switch {
	case b.Format != format:
		return errors.New("it has no format number")
	case b.Node.Name == "" || b.Node.Kubernetes == "":
		return errors.New("it names no node or version")
	case b.Snapshot.Size <= 0 || b.Snapshot.Size > maxSnapshot:
		return fmt.Errorf("etcd's snapshot is empty, or larger than %d GiB", maxSnapshot>>30)
	case len(b.Files) > maxFiles:
		return fmt.Errorf("there are more than %d files", maxFiles)
	}
	var total int64
	seen := map[string]bool{}
	for _, file := range b.Files {
		switch total += file.Size; {
		case !restorable(file.Path) || seen[file.Path] || file.Mode&^fs.ModePerm != 0:
			return fmt.Errorf("%.200q is not a file that a backup may hold", file.Path)
		case file.Size < 0 || file.Size > maxFile:
			return fmt.Errorf("%s is larger than %d MiB", file.Path, maxFile>>20)
		case total > maxAllFiles:
			return fmt.Errorf("the files are larger than %d MiB in all", maxAllFiles>>20)
		}
		seen[file.Path] = true
	}
	for _, name := range requiredKeys {
		if !seen[component.PKIDir+"/"+name] {
			return fmt.Errorf("%s/%s is missing", component.PKIDir, name)
		}
	}
	return nil
}

// restorable reports whether a path is one to put back: on a disk, and not the release's or the system's own.
func restorable(name string) bool {
	for _, dir := range []string{"/proc/", "/sys/", "/dev/", "/run/", "/var/run/", "/var/lib/kubelet/", "/usr/lib/", "/usr/bin/"} {
		if strings.HasPrefix(name, dir) {
			return false
		}
	}
	return path.IsAbs(name) && name != "/" && path.Clean(name) == name && strings.ToValidUTF8(name, "") == name &&
		!strings.ContainsFunc(name, unicode.IsControl)
}

func readEntry(archive *tar.Reader, name string, want Content, to io.Writer) error {
	header, err := archive.Next()
	if err == nil && (header.Name != name || header.Size != want.Size || header.Typeflag != tar.TypeReg) {
		err = errors.New("that is missing, or of another size")
	}
	if err != nil {
		return damaged("in "+name, err)
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, hash), archive); err != nil {
		return damaged("in "+name, err)
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != want.SHA256 {
		return damaged("in "+name, errors.New("its checksum differs"))
	}
	return nil
}

// damaged blames the file, unless it was a disk or the user that stopped the reading.
func damaged(where string, err error) error {
	switch {
	case errors.As(err, new(*fs.PathError)), errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("it is cut short or damaged %s; %s", where, another)
	}
	return fmt.Errorf("it is damaged %s: %w; %s", where, err, another)
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
