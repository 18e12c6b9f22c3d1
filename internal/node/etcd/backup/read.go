package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/foldertar"
	"hyperpack/internal/node/machine"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	notOne    = "it is not a backup"
	nameOne   = "name a file from `hyperkube node backup`"
	another   = "copy it again as binary data, or take an earlier backup"
)

var errTrailing = errors.New("something follows its end")

// Source is a backup's file, and the keys to it if it is encrypted.
type Source struct {
	File       string
	Identities Identities
}

// Sinks get a backup's large parts as they come, so those are good only if the reading has no error. Each may be nil.
type Sinks struct {
	Snapshot io.Writer
	// Volume may call copyTo once, which writes the volume as a foldertar part. Its error ends the reading.
	Volume func(v Volume, copyTo func(io.Writer) error) error
}

// Read checks the whole backup, and returns its manifest with the files' data.
func (s Source) Read(ctx context.Context, m *machine.Machine, sinks Sinks) (*Manifest, error) {
	// It is read several times, and opening a pipe would wait.
	if info, err := os.Stat(m.Path(s.File)); err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a folder or a pipe; name one backup's file", s.File)
	}
	file, err := os.Open(m.Path(s.File))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := read(interruptible{ctx, file}, s.Identities, sinks)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.File, err)
	}
	return b, nil
}

func read(from io.Reader, identities Identities, sinks Sinks) (*Manifest, error) {
	plain, err := open(from, identities)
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
	if err := readEntry(archive, snapshotName, b.Snapshot, cmp.Or(sinks.Snapshot, io.Discard)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(plain, foldertar.Padding(b.Snapshot.Size)); err != nil {
		return nil, damaged("in "+snapshotName, err)
	}
	for _, v := range b.Volumes {
		if err := readVolume(plain, v, sinks); err != nil {
			return nil, err
		}
	}
	// zstd's checksum, which also covers the manifest, comes after the archive's closing blocks.
	const mostPadding = 1 << 20
	rest, err := io.ReadAll(io.LimitReader(plain, mostPadding))
	if err == nil && (len(rest) == mostPadding || len(bytes.Trim(rest, "\x00")) > 0) {
		err = errTrailing
	} else if err == nil && len(rest) == 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, damaged("at its end", err)
	}
	return b, nil
}

// readVolume reads all of a volume, whatever becomes of its copy.
func readVolume(plain io.Reader, v Volume, sinks Sinks) error {
	var damage error
	var taken bool
	copyTo := func(to io.Writer) error {
		copied := &untilFailure{to: to}
		if _, damage = foldertar.Copy(copied, plain, PartName(v.Path)); damage != nil {
			damage = damaged("in the volume of "+v.Claim, damage)
		}
		taken = true
		return cmp.Or(damage, copied.err)
	}
	if sinks.Volume != nil {
		if err := sinks.Volume(v, copyTo); err != nil {
			return cmp.Or(damage, err)
		}
	}
	if !taken {
		return copyTo(io.Discard)
	}
	return damage
}

// untilFailure discards all that comes after a failed write.
type untilFailure struct {
	to  io.Writer
	err error
}

func (w *untilFailure) Write(p []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.to.Write(p)
	}
	return len(p), nil
}

// open returns the archive in a backup.
func open(from io.Reader, identities Identities) (*zstd.Decoder, error) {
	from, err := decrypt(from, identities)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(from)
	const tarBlock = 512
	start, err := buffered.Peek(tarBlock)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, damaged("at its start", err)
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
	if err == nil && numbered.Format > volumesFormat {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d; install the release that wrote it",
			numbered.Format, volumesFormat)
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
