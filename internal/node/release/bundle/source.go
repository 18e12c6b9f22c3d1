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
	"reflect"
	"strings"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/model/delta"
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
	// Vouched says that the operator has brought the policy from another node. It holds as it is after any of its Files.
	Vouched bool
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

// Opened is an authenticated bundle or delta, and the file that it was read from.
type Opened struct {
	*Bundle
	File   *os.File
	Source Source
	// SHA256 is the whole file's.
	SHA256 string
	// Signed is nil unless SHA256SUMS authenticated the file.
	Signed *Signed
	// Next is the policy for a node on which this release is in use.
	Next      trust.Policy
	signature *signedfile.Signature
	// checkedBy is the policy from which Signed and Next follow.
	checkedBy trust.Policy
}

// claimError says that nothing vouches for a file. Its message starts with that cause, such as a wrong key.
type claimError struct{ error }

func (e claimError) Unwrap() error { return e.error }

func (s Source) fetch(ctx context.Context, scratch string) (*os.File, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if s.IsURL() {
		if s.Client.Notef != nil {
			s.Client.Notef("downloading %s", s)
		}
		download := filepath.Join(scratch, "bundle")
		request := fetch.Request{URL: s.Location, MaxSize: MaxSize}
		// With keys, a mismatch is told later, when it is known whether --sha256 or the file is wrong.
		if len(s.Keys) == 0 {
			request.SHA256 = strings.ToLower(s.SHA256)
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

// explain adds the file's name to an error.
func (s Source) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(claimError)):
		return fmt.Errorf("%w\nThe file is %s", err, s)
	}
	return fmt.Errorf("%s: %w", s, err)
}

func (s Source) authenticate(ctx context.Context, file *os.File) (opened Opened, err error) {
	defer func() { err = s.explain(err) }()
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
	if err != nil {
		return opened, err
	}
	switch err := claim.confirm(read.sha256); {
	case err != nil:
		return opened, err
	case signature != nil && !signature.Signs(read.bodyDigest):
		return opened, errors.New("its signature does not match: the file was changed or damaged after it was signed; fetch it again")
	case read.fault != nil:
		return opened, read.fault
	}
	opened = Opened{Bundle: read.bundle, File: file, Source: s, SHA256: read.sha256, Signed: claim.list, signature: signature, checkedBy: s.Policy}
	opened.Next, err = s.next(claim, &opened)
	return opened, err
}

// admit authenticates the file again, by the policy that holds at its place in a chain.
func (o *Opened) admit(ctx context.Context, by Source) (err error) {
	if by.Remembered == o.Source.Remembered && reflect.DeepEqual(by.Policy, o.checkedBy) {
		return nil
	}
	by.Location = o.Source.Location
	defer func() { err = by.explain(err) }()
	claim, err := by.claimOn(ctx, o.File, o.signature)
	if err != nil {
		return claimError{err}
	}
	if err := claim.confirm(o.SHA256); err != nil {
		return err
	}
	o.Signed, o.checkedBy = claim.list, by.Policy
	o.Next, err = by.next(claim, o)
	return err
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
	if delta.Is(body) {
		read.bundle, read.fault = readDelta(guarded{ctx, stream}, body)
	} else if read.bundle, read.fault = walk(ctx, stream, skip); read.fault == nil {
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
