package bundle

import (
	"context"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
)

const maxSumsSize = 4 << 20

// Source is where a bundle comes from, and what vouches for it.
type Source struct {
	// Location is a path, or an http or https URL.
	Location string
	// SHA256 is the bundle's digest in hex, if the operator gave one.
	SHA256 string
	// One of Keys, if there are any, must have signed the SHA256SUMS that lies beside the bundle.
	Keys trust.Keys
	// Remembered says that the keys are the node's own, and not from the command line.
	Remembered bool
	Client     fetch.Client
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

// Signed is a release's list of checksums, with a signature that was found good.
type Signed struct {
	// Name is the bundle's in the list.
	Name            string
	List, Signature []byte
}

// Opened is a verified bundle, the file that it was read from, and its signature if that was checked.
type Opened struct {
	*Bundle
	File   *os.File
	Signed *Signed
}

// Open returns the bundle's file with its digest checked, and with Keys what has vouched for it. A download goes
// to scratch, an existing folder, and takes no room once the file is closed.
func (s Source) Open(ctx context.Context, scratch string) (file *os.File, proof *Signed, err error) {
	if err := s.Check(); err != nil {
		return nil, nil, err
	}
	want := strings.ToLower(s.SHA256)
	if len(s.Keys) > 0 {
		var signed string
		if proof, signed, err = s.signedDigest(ctx); err != nil {
			return nil, nil, err
		}
		if want != "" && want != signed {
			return nil, nil, fmt.Errorf("--sha256 is %s, but the signed %s says %s", want, checksums.FileName, signed)
		}
		want = signed
	}
	file, err = s.open(ctx, scratch, want)
	return file, proof, err
}

func (s Source) open(ctx context.Context, scratch, want string) (*os.File, error) {
	if s.IsURL() {
		download := filepath.Join(scratch, "bundle")
		if err := s.Client.File(ctx, fetch.Request{URL: s.Location, MaxSize: MaxSize, SHA256: want}, download); err != nil {
			return nil, err
		}
		defer os.Remove(download)
		return os.Open(download)
	}
	if info, err := os.Stat(s.Location); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; name a release's hyperkube-linux-ARCH.tar.zst", s.Location)
	}
	file, err := os.Open(s.Location)
	if err != nil || want == "" {
		return file, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	if got := hex.EncodeToString(hash.Sum(nil)); err == nil && got != want {
		err = fmt.Errorf("%s has the SHA-256 %s, not %s; fetch it again", s.Location, got, want)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (s Source) signedDigest(ctx context.Context) (*Signed, string, error) {
	name, read := filepath.Base(s.Location), func(sibling string) ([]byte, error) {
		file, err := os.Open(filepath.Join(filepath.Dir(s.Location), sibling))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, maxSumsSize))
	}
	if s.IsURL() {
		location, err := url.Parse(s.Location)
		if err != nil {
			return nil, "", err
		}
		name, read = path.Base(location.Path), func(sibling string) ([]byte, error) {
			return s.Client.Bytes(ctx, fetch.Request{URL: location.JoinPath("..", sibling).String(), MaxSize: maxSumsSize})
		}
	}
	var signature []byte
	text, err := read(checksums.FileName)
	if err == nil {
		signature, err = read(checksums.SignatureName)
	}
	const beside = checksums.FileName + " and " + checksums.SignatureName + " beside the bundle"
	switch {
	case err != nil && s.Remembered:
		return nil, "", fmt.Errorf("no signature: this node takes only releases signed by %s, which needs %s: %w; "+
			"to take unsigned releases, remove %s", s.Keys, beside, err, state.TrustFile.Path)
	case err != nil:
		return nil, "", fmt.Errorf("--key needs %s: %w", beside, err)
	case !slices.ContainsFunc(s.Keys, func(key *ecdsa.PublicKey) bool { return checksums.Verify(key, text, signature) == nil }):
		return nil, "", s.wrongKey()
	}
	list, err := checksums.Parse(text)
	if err == nil && list[name] == "" {
		err = fmt.Errorf("%s does not list %s; keep the bundle's own name", checksums.FileName, name)
	}
	return &Signed{Name: name, List: text, Signature: signature}, list[name], err
}

func (s Source) wrongKey() error {
	whose, remedy := "from --key", "check that the key and the release come from the same publisher"
	if s.Remembered {
		whose, remedy = "that this node trusts", "if its publisher has changed keys, name the new one with --key"
	}
	return fmt.Errorf("wrong key: the release's signature does not match %s %s. It was signed with another key, "+
		"or its %s was changed; %s", s.Keys, whose, checksums.FileName, remedy)
}
