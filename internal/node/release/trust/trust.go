// Package trust remembers whose releases a node takes.
package trust

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Keys are public keys, of which any one may sign a release.
type Keys []*ecdsa.PublicKey

// Read returns the keys that a machine remembers. A file that cannot be read is an error, and never "no keys".
func Read(m *machine.Machine) (keys Keys, err error) {
	if exists, err := confined(m); err != nil || !exists {
		return nil, err
	}
	record, err := state.TrustFile.Read(m)
	if err != nil {
		return nil, fmt.Errorf("reading the keys that this node trusts: %w; --key replaces them", err)
	}
	for _, der := range record.Keys {
		parsed, _ := x509.ParsePKIXPublicKey(der)
		if key, ok := parsed.(*ecdsa.PublicKey); ok {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key that this program can use; name the release's key with --key", state.TrustFile.Path)
	}
	return keys, nil
}

// confined reports whether File exists, and refuses a link that leads out of a mounted image.
func confined(m *machine.Machine) (exists bool, err error) {
	stat := os.Stat
	name := state.TrustFile.Path
	if m.Root != "/" {
		root, err := os.OpenRoot(m.Root)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer root.Close()
		stat, name = root.Stat, strings.TrimPrefix(state.TrustFile.Path, "/")
	}
	if _, err = stat(name); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("the keys in %s: %w", path.Dir(m.Path(state.TrustFile.Path)), err)
	}
	return true, nil
}

// Write stores the keys in a file of the machine, in the form of File.
func (k Keys) Write(m *machine.Machine, file string) error {
	var record state.TrustedKeys
	for _, key := range k {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return err
		}
		record.Keys = append(record.Keys, der)
	}
	return state.Record[state.TrustedKeys]{Path: file, Format: state.TrustFile.Format}.Write(m, record)
}

// Remember makes these the only keys that a machine trusts, and says so if that is news.
func (k Keys) Remember(m *machine.Machine) error {
	if _, err := confined(m); err != nil {
		return err
	}
	former, _ := Read(m)
	if slices.EqualFunc(former, k, func(a, b *ecdsa.PublicKey) bool { return a.Equal(b) }) {
		return nil
	}
	if err := k.Write(m, state.TrustFile.Path); err != nil {
		return fmt.Errorf("the key is not remembered: %w; run this again", err)
	}
	if len(former) > 0 {
		m.Notef("this node now takes only releases signed by %s; before, it was %s", k, former)
	} else {
		m.Notef("this node now takes only releases signed by %s", k)
	}
	return nil
}

// String names each key by the start of the SHA-256 of its PKIX form.
func (k Keys) String() string {
	var names []string
	for _, key := range k {
		der, _ := x509.MarshalPKIXPublicKey(key)
		names = append(names, fmt.Sprintf("%.8x", sha256.Sum256(der)))
	}
	return "the key " + strings.Join(names, " or ")
}
