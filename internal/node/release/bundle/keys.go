package bundle

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/sha256"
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
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
)

const maxSumsSize = 4 << 20

// Signed is a release's list of checksums, with a signature that was found good.
type Signed struct {
	// Name is the bundle's in the list.
	Name            string
	List, Signature []byte
}

// claim is why the policy would take a file. Reading the file has yet to confirm it.
type claim struct {
	// sha256 is the digest that the file must have, if one is known.
	sha256 string
	// signer has signed list, or else the file itself.
	signer *ecdsa.PublicKey
	list   *Signed
	// repeat says that the file is one of the policy's Files.
	repeat bool
}

func (c claim) confirm(sha256 string) error {
	if c.sha256 != "" && sha256 != c.sha256 {
		return fmt.Errorf("it has the SHA-256 %s, not %s; fetch it again", sha256, c.sha256)
	}
	return nil
}

// claimOn refuses a file that the policy does not take, before anything in it is parsed.
func (s Source) claimOn(ctx context.Context, file *os.File, signature *signedfile.Signature) (claim, error) {
	s.SHA256 = strings.ToLower(s.SHA256)
	own := claim{sha256: s.SHA256}
	if signature != nil {
		own.signer = signature.Key
	}
	if s.Vouched && slices.Contains(s.Files, s.SHA256) {
		return claim{sha256: s.SHA256, repeat: true}, nil
	}
	if len(s.Keys) == 0 || s.Keys.Has(own.signer) {
		return own, nil
	}
	listed, listErr := s.claimOfList(ctx)
	if listErr != nil && len(s.Files) > 0 {
		hash := sha256.New()
		if _, err := io.Copy(hash, guarded{ctx, io.NewSectionReader(file, 0, MaxSize)}); err != nil {
			return claim{}, err
		}
		if digest := fmt.Sprintf("%x", hash.Sum(nil)); slices.Contains(s.Files, digest) && (s.SHA256 == "" || s.SHA256 == digest) {
			return claim{sha256: digest, repeat: true}, nil
		}
	}
	if listErr != nil && signature != nil {
		return claim{}, s.wrongKey("It was signed by " + trust.Keys{signature.Key}.String())
	}
	if listErr != nil {
		return claim{}, orCutShort(file, listErr)
	}
	return listed, nil
}

// orCutShort looks for the likelier cause of a missing signature: it is the first part that a broken copy loses.
func orCutShort(file *os.File, unsigned error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := selfinstall.Open(file); err == nil {
		return fmt.Errorf("%w\nThe signature is at the file's end, so a copy that was cut short has none. This one has %d bytes", unsigned, info.Size())
	}
	return cmp.Or(delta.CheckSize(file, info.Size()), unsigned)
}

// claimOfList checks the SHA256SUMS beside the file.
func (s Source) claimOfList(ctx context.Context) (claim, error) {
	name, read, err := s.siblings(ctx)
	if err != nil {
		return claim{}, err
	}
	list := &Signed{Name: name}
	if list.List, err = read(checksums.FileName); err == nil {
		list.Signature, err = read(checksums.SignatureName)
	}
	if err != nil {
		return claim{}, s.unsigned(err)
	}
	signer := slices.IndexFunc(s.Keys, func(key *ecdsa.PublicKey) bool { return checksums.Verify(key, list.List, list.Signature) == nil })
	if signer < 0 {
		return claim{}, s.wrongKey("It was signed with another key, or its " + checksums.FileName + " was changed")
	}
	switch sums, err := checksums.Parse(list.List); {
	case err != nil:
		return claim{}, err
	case sums[name] == "":
		return claim{}, fmt.Errorf("no signature: the file has none inside, and %s does not list %s; keep the bundle's own name",
			checksums.FileName, name)
	case s.SHA256 != "" && s.SHA256 != sums[name]:
		return claim{}, fmt.Errorf("--sha256 is %s, but the signed %s says %s", s.SHA256, checksums.FileName, sums[name])
	default:
		return claim{sha256: sums[name], signer: s.Keys[signer], list: list}, nil
	}
}

// siblings returns the file's name, and a way to read a small file beside it.
func (s Source) siblings(ctx context.Context) (name string, read func(string) ([]byte, error), _ error) {
	if !s.IsURL() {
		return filepath.Base(s.Location), func(sibling string) ([]byte, error) {
			file, err := os.Open(filepath.Join(filepath.Dir(s.Location), sibling))
			if err != nil {
				return nil, err
			}
			defer file.Close()
			return io.ReadAll(io.LimitReader(file, maxSumsSize))
		}, nil
	}
	location, err := url.Parse(s.Location)
	if err != nil {
		return "", nil, err
	}
	return path.Base(location.Path), func(sibling string) ([]byte, error) {
		return s.Client.Bytes(ctx, fetch.Request{URL: location.JoinPath("..", sibling).String(), MaxSize: maxSumsSize})
	}, nil
}

func (s Source) unsigned(cause error) error {
	const needs = "a signature inside the file, or " + checksums.FileName + " and " + checksums.SignatureName + " beside it"
	if !s.Remembered {
		return fmt.Errorf("--key needs %s: %w", needs, cause)
	}
	remedy := "ask its publisher for the signed file"
	if !s.Mandatory {
		remedy += ", or to take unsigned releases, remove " + state.TrustFile.Path
	}
	return fmt.Errorf("no signature: this node takes only releases signed by %s, which needs %s: %w; %s", s.Keys, needs, cause, remedy)
}

func (s Source) wrongKey(cause string) error {
	whose, remedy := "from --key", "check that the key and the release come from the same publisher"
	if s.Remembered {
		whose, remedy = "that this node trusts",
			"if its publisher has changed keys, first install the release that hands over, or name the new key with --key"
	}
	return fmt.Errorf("wrong key: the release's signature does not match %s %s. %s; %s", s.Keys, whose, cause, remedy)
}

// next returns the policy that an authenticated release leaves a node with.
func (s Source) next(c claim, file *Opened) (trust.Policy, error) {
	keys, err := trust.NamedBy(file.Release)
	next := s.Policy
	if next.Releases = state.Union(s.Releases, file.ID); len(next.Keys) == 0 {
		next = trust.Policy{}
	}
	switch {
	case err != nil || c.repeat || s.Remembered && slices.Contains(s.Releases, file.ID):
		return next, err
	case len(keys) > 0 && !s.Remembered:
		// The operator's spare keys stay. Only the release can retire the key that signed it.
		keys = keys.With(slices.DeleteFunc(slices.Clone(s.Keys), func(key *ecdsa.PublicKey) bool { return key.Equal(c.signer) })...)
	case len(keys) > 0:
	case s.Remembered && c.signer != nil && c.list == nil:
		keys = trust.Keys{c.signer}
	default:
		return next, nil
	}
	if next = (trust.Policy{Keys: keys, Releases: state.Union(s.Releases, file.ID)}); !keys.Has(c.signer) {
		next.Files = []string{file.SHA256}
	}
	return next, nil
}

// NextPolicy returns the policy for every node of a cluster that runs the release of these bundles, one for each architecture.
func NextPolicy(bundles []Opened) (next trust.Policy) {
	for _, b := range bundles {
		next.Keys = next.Keys.With(b.Next.Keys...)
		next.Files, next.Releases = state.Union(next.Files, b.Next.Files...), state.Union(next.Releases, b.Next.Releases...)
	}
	return next
}
