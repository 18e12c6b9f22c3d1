package bundle

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/node/release/trust"
)

// Source is where a bundle comes from, and how it is authenticated.
type Source struct {
	// Location is a path, or an http or https URL.
	Location string
	// SHA256 is the file's digest in hex, if the operator gave one.
	SHA256 string
	// One of the policy's keys, if it has any, must have signed the file, or the SHA256SUMS beside it.
	trust.Policy
	// Remembered says that the policy is the node's own, and not from the command line.
	Remembered bool
	// Mandatory says that the installed release names keys, which apply even without state.TrustFile.
	Mandatory bool
	Client    fetch.Client
}

// IsURL reports whether the bundle has to be downloaded.
func (s Source) IsURL() bool { return strings.Contains(s.Location, "://") }

// String returns the location without any password in it.
func (s Source) String() string {
	if s.IsURL() {
		return fetch.Redact(s.Location)
	}
	return s.Location
}

// Check refuses a source that could not be trusted whatever it held.
func (s Source) Check() error {
	if digest, err := hex.DecodeString(s.SHA256); s.SHA256 != "" && (err != nil || len(digest) != sha256.Size) {
		return fmt.Errorf("--sha256 takes the 64 hex digits from the release's %s, not %q", checksums.FileName, s.SHA256)
	}
	if !s.IsURL() {
		return nil
	}
	if s.SHA256 == "" && len(s.Keys) == 0 {
		return fmt.Errorf("a URL needs --sha256, from the release's %s, or --key", checksums.FileName)
	}
	return fetch.CheckURL(s.Location)
}

// Opened is an authenticated bundle, and the file that it was read from.
type Opened struct {
	*Bundle
	File *os.File
	// Signed is nil unless SHA256SUMS authenticated the file.
	Signed *Signed
	// Next is the policy for a node on which this release is in use.
	Next trust.Policy
}

// Open verifies and authenticates the bundle. A download goes to scratch, an existing folder, and takes no room
// once the file is closed.
func (s Source) Open(ctx context.Context, scratch string) (opened Opened, err error) {
	if err := s.Check(); err != nil {
		return opened, err
	}
	s.SHA256 = strings.ToLower(s.SHA256)
	file, err := s.open(ctx, scratch)
	if err != nil {
		return opened, err
	}
	if opened, err = s.authenticate(ctx, file); err != nil {
		if errors.As(err, new(claimError)) {
			return Opened{}, errors.Join(fmt.Errorf("%w\nThe file is %s", err, s), file.Close())
		}
		return Opened{}, errors.Join(fmt.Errorf("%s: %w", s, err), file.Close())
	}
	return opened, nil
}

// claimError says that nothing vouches for a file. Its message starts with that cause, such as a wrong key.
type claimError struct{ error }

func (e claimError) Unwrap() error { return e.error }

func (s Source) open(ctx context.Context, scratch string) (*os.File, error) {
	if s.IsURL() {
		download := filepath.Join(scratch, "bundle")
		request := fetch.Request{URL: s.Location, MaxSize: MaxSize}
		// With keys, a mismatch is told later, when it is known whether --sha256 or the file is wrong.
		if len(s.Keys) == 0 {
			request.SHA256 = s.SHA256
		}
		if err := s.Client.File(ctx, request, download); err != nil {
			return nil, err
		}
		defer os.Remove(download)
		return os.Open(download)
	}
	if info, err := os.Stat(s.Location); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; name a release's hyperkube-linux-ARCH.tar.zst", s.Location)
	}
	return os.Open(s.Location)
}

func (s Source) authenticate(ctx context.Context, file *os.File) (opened Opened, err error) {
	info, err := file.Stat()
	if err != nil {
		return opened, err
	}
	signature, size, err := signedfile.Read(file, info.Size())
	if err != nil {
		return opened, err
	}
	claim, err := s.claimOn(ctx, file, signature)
	if err != nil {
		return opened, claimError{err}
	}
	read, err := readOnce(ctx, io.NewSectionReader(file, 0, size), signature)
	switch {
	case err != nil:
		return opened, err
	case claim.sha256 != "" && read.sha256 != claim.sha256:
		return opened, fmt.Errorf("it has the SHA-256 %s, not %s; fetch it again", read.sha256, claim.sha256)
	case signature != nil && !signature.Signs(read.bodyDigest):
		return opened, errors.New("its signature does not match: the file was changed or damaged after it was signed; fetch it again")
	case read.fault != nil:
		return opened, read.fault
	}
	opened = Opened{Bundle: read.bundle, File: file, Signed: claim.list}
	opened.Next, err = s.next(claim, read)
	return opened, err
}

// reading is what one pass over a file found.
type reading struct {
	bundle *Bundle
	// fault says why there is no bundle.
	fault      error
	bodyDigest []byte
	// sha256 is of the whole file, with any signature.
	sha256 string
}

// readOnce hashes the same bytes that it verifies as a bundle, so a file that changes meanwhile cannot pass as one
// thing and be installed as another. Extract then accepts only the files that this pass saw.
func readOnce(ctx context.Context, body *io.SectionReader, signature *signedfile.Signature) (read reading, err error) {
	source, err := selfinstall.Bundle(body)
	if err != nil {
		return read, err
	}
	hash := sha256.New()
	stream := io.TeeReader(body, hash)
	_, offset, _ := source.Outer()
	head := make([]byte, offset)
	if _, err := io.ReadFull(stream, head); err != nil {
		return read, damaged(err)
	}
	if again, err := selfinstall.Bundle(bytes.NewReader(head)); err != nil {
		return read, errChanged
	} else if _, at, _ := again.Outer(); at != offset {
		return read, errChanged
	}
	if read.bundle, read.fault = walk(ctx, stream, skip); read.fault == nil {
		read.bundle.source = source
	}
	if _, err := io.Copy(io.Discard, guarded{ctx, stream}); err != nil {
		return read, err
	}
	if read.bodyDigest = hash.Sum(nil); signature != nil {
		trailer, err := signature.Trailer()
		if err != nil {
			return read, err
		}
		hash.Write(trailer)
	}
	read.sha256 = hex.EncodeToString(hash.Sum(nil))
	return read, nil
}
