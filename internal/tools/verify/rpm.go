package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cavaliergopher/cpio"
)

// The tags that are checked, as in rpm's include/rpm/rpmtag.h.
const (
	rpmHeaderSHA256  = 273
	rpmName          = 1000
	rpmVersion       = 1001
	rpmRelease       = 1002
	rpmArch          = 1022
	rpmPayloadDigest = 5092
)

const rpmLeadSize = 96

// rpmHeader is one of an rpm's two tables: 16 bytes, then 16 for each tag, then the values.
type rpmHeader []byte

func readRPMHeader(r io.Reader) (rpmHeader, error) {
	header := make(rpmHeader, 16)
	if _, err := io.ReadFull(r, header); err != nil || !bytes.HasPrefix(header, []byte{0x8e, 0xad, 0xe8, 1}) {
		return nil, errors.New("it lacks an rpm header")
	}
	size := 16*int64(binary.BigEndian.Uint32(header[8:])) + int64(binary.BigEndian.Uint32(header[12:]))
	if size > maxText {
		return nil, fmt.Errorf("its header is larger than %d MiB", maxText>>20)
	}
	header = append(header, make([]byte, size)...)
	_, err := io.ReadFull(r, header[16:])
	return header, err
}

// text returns a tag's first string.
func (h rpmHeader) text(tag uint32) string {
	tags := 16 * int(binary.BigEndian.Uint32(h[8:]))
	values := h[16+tags:]
	for entry := h[16 : 16+tags]; len(entry) > 0; entry = entry[16:] {
		if offset := binary.BigEndian.Uint32(entry[8:]); binary.BigEndian.Uint32(entry) == tag && int64(offset) < int64(len(values)) {
			text, _, _ := bytes.Cut(values[offset:], []byte{0})
			return string(text)
		}
	}
	return ""
}

// rpmFormat reads a package that must describe itself as its file's name does.
func rpmFormat(fileName string) format {
	return func(u *unpacker, r *io.SectionReader) error {
		if lead, err := io.ReadAll(io.LimitReader(r, rpmLeadSize)); err != nil || !bytes.HasPrefix(lead, []byte{0xed, 0xab, 0xee, 0xdb}) {
			return errors.New("it is not an rpm")
		}
		signature, err := readRPMHeader(r)
		if err != nil {
			return err
		}
		if _, err := r.Seek(int64(-len(signature)&7), io.SeekCurrent); err != nil {
			return err
		}
		header, err := readRPMHeader(r)
		if err != nil {
			return err
		}
		if have := fmt.Sprintf("%s-%s-%s.%s.rpm",
			header.text(rpmName), header.text(rpmVersion),
			header.text(rpmRelease), header.text(rpmArch)); have != fileName {
			return fmt.Errorf("its header describes %.200q", have)
		} else if fmt.Sprintf("%x", sha256.Sum256(header)) != signature.text(rpmHeaderSHA256) {
			return errors.New("its header does not match its digest")
		}
		hash := sha256.New()
		if err := gunzip(io.TeeReader(r, hash), u.readCPIO); err != nil {
			return err
		} else if fmt.Sprintf("%x", hash.Sum(nil)) != header.text(rpmPayloadDigest) {
			return errors.New("its payload does not match its digest")
		}
		return nil
	}
}

func (u *unpacker) readCPIO(r io.Reader) error {
	r = bounded(r, u.limit)
	for archive := cpio.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return onlyPadding(r)
		} else if err != nil {
			return err
		}
		if err := u.add(header.Name, header.FileInfo().Mode(), header.Linkname, header.Size, archive); err != nil {
			return err
		}
	}
}
