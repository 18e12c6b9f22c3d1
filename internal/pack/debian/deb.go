package debian

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

const (
	// maxWindow is the most memory that a decompressor may ask for: what xz -9 needs.
	maxWindow = 64 << 20
	// maxControl is the limit on a package's unpacked control archive.
	maxControl = 16 << 20
)

// Deb is a package whose file has been checked against the lock.
type Deb struct {
	Package
	File string
}

// Control is what a package says about itself.
type Control struct {
	// Text is the control file: one paragraph.
	Text string
	// MD5Sums is the list of the package's files that dpkg keeps.
	MD5Sums string
	// MultiArchSame says that dpkg tells this package's records apart by architecture.
	MultiArchSame bool
	replaces      []dependency.Possibility
}

// Replaces reports whether this package may overwrite the other's files. By Debian policy 7.6.1,
// what the other provides does not count.
func (c Control) Replaces(other Package) bool {
	number, err := version.Parse(other.Version)
	return slices.ContainsFunc(c.replaces, func(p dependency.Possibility) bool {
		return p.Name == other.Name && (p.Version == nil || err == nil && p.Version.SatisfiedBy(number))
	})
}

// Read calls visit for each entry of the package's file system, and returns its control data.
func (d Deb) Read(visit func(*tar.Header, io.Reader) error) (Control, error) {
	file, err := os.Open(d.File)
	if err != nil {
		return Control{}, err
	}
	defer file.Close()
	return readDeb(bufio.NewReaderSize(file, 64<<10), d.Package, visit)
}

// readDeb reads the ar archive that deb(5) describes: a version, control.tar, then data.tar.
func readDeb(r io.Reader, want Package, visit func(*tar.Header, io.Reader) error) (Control, error) {
	var magic [8]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil || string(magic[:]) != "!<arch>\n" {
		return Control{}, errors.New("it is not a .deb file")
	}
	var control Control
	for first := true; ; first = false {
		var header [60]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return Control{}, fmt.Errorf("it ends before its data.tar: %w", err)
		}
		name := strings.TrimRight(string(header[:16]), " /")
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 63)
		if err != nil {
			return Control{}, fmt.Errorf("its member %q has no size", name)
		}
		member := &io.LimitedReader{R: r, N: int64(size)}
		if first {
			if err := checkFormat(name, member); err != nil {
				return Control{}, err
			}
		} else if extension, ok := strings.CutPrefix(name, "control.tar"); ok {
			if control, err = readControl(member, extension, want); err != nil {
				return Control{}, fmt.Errorf("%s: %w", name, err)
			}
		} else if extension, ok := strings.CutPrefix(name, "data.tar"); ok {
			if control.Text == "" {
				return Control{}, errors.New("it has no control.tar before its data.tar")
			}
			return control, walkTar(member, extension, visit)
		} else if !strings.HasPrefix(name, "_") {
			return Control{}, fmt.Errorf("its member %q is unknown, and not marked as safe to skip", name)
		}
		// Members are padded to an even length.
		if _, err := io.CopyN(io.Discard, r, member.N+int64(size%2)); err != nil {
			return Control{}, fmt.Errorf("its member %q is cut short: %w", name, err)
		}
	}
}

// checkFormat accepts any minor version, since those only add what may be skipped.
func checkFormat(name string, member io.Reader) error {
	if name != "debian-binary" {
		return fmt.Errorf("it does not start with debian-binary, but with %q", name)
	}
	start, err := io.ReadAll(io.LimitReader(member, 16))
	if format, _, _ := strings.Cut(string(start), "\n"); err == nil && !strings.HasPrefix(format, "2.") {
		return fmt.Errorf("its format is %q, not 2", format)
	}
	return err
}

func readControl(member io.Reader, extension string, want Package) (Control, error) {
	files, left := map[string][]byte{}, int64(maxControl)
	err := walkTar(member, extension, func(header *tar.Header, content io.Reader) (err error) {
		if left -= min(header.Size, maxControl) + 512; left < 0 {
			return fmt.Errorf("it unpacks to more than %d MiB", maxControl>>20)
		}
		if name := path.Clean(header.Name); name == "control" || name == "md5sums" {
			files[name], err = io.ReadAll(content)
		}
		return err
	})
	if err != nil {
		return Control{}, err
	}
	fields, err := readOneParagraph(files["control"])
	if err != nil {
		return Control{}, fmt.Errorf("control: %w", err)
	}
	if name, version, arch := fields.get("Package"), fields.get("Version"),
		fields.get("Architecture"); name != want.Name || version != want.Version || arch != want.Arch {
		return Control{}, fmt.Errorf("it is %q version %q for %q, which is not what the lock says", name, version, arch)
	}
	control := Control{Text: strings.TrimSpace(string(files["control"])) + "\n", MD5Sums: string(files["md5sums"])}
	replaces, err := parseRelations(fields.get("Replaces"), want.Arch)
	if err != nil {
		return Control{}, fmt.Errorf("control: its Replaces: %w", err)
	}
	control.replaces, control.MultiArchSame = replaces.GetAllPossibilities(), fields.get("Multi-Arch") == "same"
	return control, nil
}

func walkTar(member io.Reader, extension string, visit func(*tar.Header, io.Reader) error) error {
	plain, err := decompress(member, extension)
	if err != nil {
		return err
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

func decompress(r io.Reader, extension string) (io.ReadCloser, error) {
	switch extension {
	case "":
		return io.NopCloser(r), nil
	case ".gz":
		return gzip.NewReader(r)
	case ".xz":
		plain, err := xz.NewReader(r, maxWindow)
		return io.NopCloser(plain), err
	case ".zst":
		plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("its compression, %q, is not xz, gzip or zstd", extension)
}
