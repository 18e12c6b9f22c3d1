// Package trust remembers whose releases a node takes.
package trust

import (
	"crypto/ecdsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Keys are public keys, of which any one may sign a release.
type Keys []*ecdsa.PublicKey

// Has reports whether key is one of them.
func (k Keys) Has(key *ecdsa.PublicKey) bool {
	return key != nil && slices.ContainsFunc(k, func(own *ecdsa.PublicKey) bool { return own.Equal(key) })
}

// Equal reports whether the two lists are the same.
func (k Keys) Equal(other Keys) bool {
	return slices.EqualFunc(k, other, func(a, b *ecdsa.PublicKey) bool { return a.Equal(b) })
}

// With returns the keys, and those of more that they lack.
func (k Keys) With(more ...*ecdsa.PublicKey) Keys {
	for _, key := range more {
		if !k.Has(key) {
			k = append(slices.Clip(k), key)
		}
	}
	return k
}

func (k Keys) String() string {
	var names []string
	for _, key := range k {
		names = append(names, checksums.KeyName(key))
	}
	return "the key " + strings.Join(names, " or ")
}

// NamedBy returns the keys in a release's trust.
func NamedBy(release *releaseinfo.Release) (keys Keys, err error) {
	for _, text := range release.Trust {
		key, err := checksums.ParsePublicKey("a key in the trust of "+release.Name(), []byte(text))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Policy says which files a node takes. With no keys, it takes any.
type Policy struct {
	Keys Keys
	// Files holds the SHA-256 of each file of the release that handed over to Keys. An install or a rollout of that
	// release can then be run again, although the key that signed it is no longer trusted.
	Files []string
	// Releases holds the ID of each release that has been in use. An older one must not bring back a key that a newer retired.
	Releases []string
}

// Taking returns the policy that also takes the file with this SHA-256.
func (p Policy) Taking(sha256 string) Policy {
	p.Files = state.Union(p.Files, sha256)
	return p
}

// Read returns the policy that a machine remembers. A file that cannot be read is an error, and never "no keys".
func Read(m *machine.Machine) (policy Policy, err error) {
	if exists, err := hasFile(m); err != nil || !exists {
		return policy, err
	}
	return ReadFile(m, state.TrustFile.Path)
}

// ReadFile reads a file of the machine in the form of state.TrustFile.
func ReadFile(m *machine.Machine, file string) (policy Policy, _ error) {
	record, err := recordAt(file).Read(m)
	if err != nil {
		return policy, fmt.Errorf("cannot read the keys that this node trusts: %w; --key replaces them", err)
	}
	policy.Files, policy.Releases = record.Files, record.Releases
	for _, der := range record.Keys {
		parsed, _ := x509.ParsePKIXPublicKey(der)
		if key, ok := parsed.(*ecdsa.PublicKey); ok {
			policy.Keys = append(policy.Keys, key)
		}
	}
	if len(policy.Keys) == 0 {
		return Policy{}, fmt.Errorf("%s holds no key that this program can use; name the release's key with --key", file)
	}
	return policy, nil
}

func recordAt(file string) state.Record[state.TrustedKeys] {
	return state.Record[state.TrustedKeys]{Path: file, Format: state.TrustFile.Format}
}

// hasFile reports whether the machine has state.TrustFile. It refuses a link that leads out of a mounted image.
func hasFile(m *machine.Machine) (exists bool, err error) {
	stat, name := os.Stat, state.TrustFile.Path
	if m.Root != "/" {
		root, err := os.OpenRoot(m.Root)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer root.Close()
		stat, name = root.Stat, strings.TrimPrefix(name, "/")
	}
	if _, err = stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot read the keys in %s: %w", path.Dir(m.Path(state.TrustFile.Path)), err)
	}
	return err == nil, nil
}

// Write stores the policy in a file of the machine, in the form of state.TrustFile.
func (p Policy) Write(m *machine.Machine, file string) error {
	record := state.TrustedKeys{Files: p.Files, Releases: p.Releases}
	for _, key := range p.Keys {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return err
		}
		record.Keys = append(record.Keys, der)
	}
	return recordAt(file).Write(m, record)
}

// Remember makes this the machine's policy, and says so if its keys change. A policy with no keys changes nothing.
func (p Policy) Remember(m *machine.Machine) error {
	if _, err := hasFile(m); err != nil || len(p.Keys) == 0 {
		return err
	}
	former, _ := Read(m)
	sameKeys := former.Keys.Equal(p.Keys)
	if sameKeys && slices.Equal(former.Files, p.Files) && slices.Equal(former.Releases, p.Releases) {
		return nil
	}
	switch err := p.Write(m, state.TrustFile.Path); {
	case err != nil:
		return fmt.Errorf("cannot remember the key: %w; run this again", err)
	case len(former.Keys) == 0:
		m.Notef("this node now takes only releases signed by %s", p.Keys)
	case !sameKeys:
		m.Notef("this node now takes only releases signed by %s; before, it was %s", p.Keys, former.Keys)
	}
	return nil
}
