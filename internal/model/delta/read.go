package delta

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// The two files that a delta holds whole.
const (
	ContentsPath = installtree.DataDir + "/" + installtree.ContentsName
	ReleasePath  = installtree.DataDir + "/" + releaseinfo.FileName
)

// Delta is a delta that was read to its end and found whole.
type Delta struct {
	Header
	// To is the release that it gives. From is for the same platform.
	To installtree.Description
	// Size is the room that To's files take.
	Size int64

	documents [scriptSection][]byte
	sections  [sectionCount]*io.SectionReader
}

// Is reports whether a file starts like a delta of any format.
func Is(file io.ReaderAt) bool {
	start := make([]byte, len(magicStart))
	n, _ := file.ReadAt(start, 0)
	return string(start[:n]) == magicStart
}

// CheckSize refuses a delta with no signature that ends too early or too late. It reads only the sizes of the sections,
// so it may be given a file that nothing vouches for. Any other file passes.
func CheckSize(file io.ReaderAt, size int64) error {
	start := make([]byte, len(Magic))
	if n, _ := file.ReadAt(start, 0); !bytes.Equal(start[:n], Magic) {
		return nil
	}
	end := int64(len(Magic))
	for range sectionCount {
		var length uint64
		if err := binary.Read(io.NewSectionReader(file, end, 8), binary.BigEndian, &length); err != nil && end+8 <= size {
			return err
		}
		end += 8 + int64(min(length, MaxSize))
	}
	switch end += sha256.Size; {
	case size < end:
		return new(Delta).damaged(fmt.Errorf("it ends early, after %d bytes", size))
	case size > end:
		return new(Delta).damaged(errors.New("the signature at its end is not whole"))
	}
	return nil
}

// Read checks a delta's checksum, and needs no old release. Stream and body are the same bytes, without any signature.
// All that the result says comes from the one pass over stream, so a caller that hashes stream can trust it even if
// the file changes. Rebuild reads body, and checks what it makes against that result.
func Read(stream io.Reader, body io.ReaderAt) (*Delta, error) {
	d := &Delta{}
	r := bufio.NewReaderSize(stream, 64<<10)
	if start, _ := r.Peek(len(Magic) + 8); !bytes.HasPrefix(start, Magic) {
		var format int
		if _, err := fmt.Sscanf(string(start), magicStart+"%d\n", &format); err == nil && format > Format {
			return nil, fmt.Errorf("this delta has format %d, and this program reads format %d; "+
				"first install the release that it was made from, or install the whole new release", format, Format)
		}
		return nil, d.damaged(errors.New("it does not start like one"))
	}
	hash := sha256.New()
	if err := d.readSections(io.TeeReader(r, hash), body); err != nil {
		return nil, d.damaged(err)
	}
	if sum, err := io.ReadAll(io.LimitReader(r, sha256.Size+1)); err != nil {
		return nil, d.damaged(err)
	} else if !bytes.Equal(sum, hash.Sum(nil)) {
		return nil, d.damaged(errors.New("its checksum does not match"))
	}
	to, err := installtree.Describe(d.documents[contentsSection], d.documents[releaseSection])
	if err != nil {
		return nil, fmt.Errorf("cannot read the release that this delta gives: %w", err)
	}
	d.To = *to
	if err := d.checkList(); err != nil {
		return nil, d.damaged(err)
	}
	return d, nil
}

func (d *Delta) readSections(r io.Reader, body io.ReaderAt) error {
	offset, err := io.CopyN(io.Discard, r, int64(len(Magic)))
	if err != nil {
		return err
	}
	for i := range d.sections {
		var size int64
		if err := binary.Read(r, binary.BigEndian, &size); err != nil {
			return err
		}
		if offset += 8; size < 0 || size > MaxSize-offset {
			return fmt.Errorf("it claims to be over %d GiB", MaxSize>>30)
		}
		d.sections[i] = io.NewSectionReader(body, offset, size)
		offset += size
		section := &io.LimitedReader{R: r, N: size}
		if i < len(d.documents) {
			if d.documents[i], err = readDocument(section); err != nil {
				return err
			}
		}
		if i == headerSection {
			if err := d.readHeader(); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(io.Discard, section, section.N); err != nil {
			return err
		}
	}
	return nil
}

func readDocument(r io.Reader) ([]byte, error) {
	z, err := newDecompressor(r)
	if err != nil {
		return nil, err
	}
	defer z.Close()
	document, err := io.ReadAll(io.LimitReader(z, maxDocument+1))
	if len(document) > maxDocument {
		return nil, fmt.Errorf("its header is over %d MiB", maxDocument>>20)
	}
	return document, err
}

func (d *Delta) readHeader() error {
	var header Header
	// Counted first, since an empty source takes far more room in memory than as text.
	if bytes.Count(d.documents[headerSection], []byte(",")) > 8*MaxSources {
		return errors.New("its header is too long")
	}
	if err := json.Unmarshal(d.documents[headerSection], &header); err != nil {
		return err
	}
	// Messages show these before any signature is checked.
	shown := header.From.String() + header.Zstd
	if len(header.From.ID) != 2*sha256.Size || len(shown) > 512 || strings.ContainsFunc(shown, unicode.IsControl) ||
		header.Scratch < 0 || header.Scratch > MaxSize || len(header.Sources) > MaxSources {
		return errors.New("its header is invalid")
	}
	d.Header = header
	return nil
}

func (d *Delta) checkList() error {
	d.Size = int64(len(d.documents[contentsSection]))
	listed := map[string]releaseinfo.File{ContentsPath: {}}
	for _, file := range d.To.Files {
		if _, twice := listed[file.Path]; twice || file.Size < 0 || file.Size > MaxSize-d.Size {
			return fmt.Errorf("it lists %.300q twice, or past the limit of %d GiB", file.Path, MaxSize>>30)
		}
		listed[file.Path] = file
		d.Size += file.Size
	}
	release := d.documents[releaseSection]
	if listed[ReleasePath] != (releaseinfo.File{Path: ReleasePath, Size: int64(len(release)), SHA256: fmt.Sprintf("%x", sha256.Sum256(release))}) {
		return fmt.Errorf("%s differs from %s", releaseinfo.FileName, installtree.ContentsName)
	}
	if program := listed[installtree.Binary]; program.Link != "" || program.SHA256 == "" || program.SHA256 != d.To.Platform().BinarySHA256 {
		return fmt.Errorf("%s is not the binary that %s names", installtree.Binary, releaseinfo.FileName)
	}
	return nil
}
