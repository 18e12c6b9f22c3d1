// Package encryption keeps the key with which the API server encrypts Secrets in etcd, and moves a cluster
// between plain and encrypted Secrets so that each of its API servers can always read what another wrote.
package encryption

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// heading tells our file from one that an operator keeps under the same name.
const heading = "# Made by `hyperkube node configure`. Without this key the cluster's Secrets are lost.\n"

// config is the API server's EncryptionConfiguration. Providers are kept whole, since the operator may add keys.
type config struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Resources  []resource `json:"resources"`
}

type resource struct {
	Resources []string   `json:"resources"`
	Providers []provider `json:"providers"`
}

// provider has one key, which is its kind. The first provider writes, and all of them read.
type provider map[string]json.RawMessage

func (p provider) isPlain() bool { return p["identity"] != nil }

// HasKey reports whether the node has a key of ours.
func HasKey(m *machine.Machine) bool {
	first, _, _ := strings.Cut(m.Text(component.EncryptionFile), "\n")
	return strings.Contains(first, strings.TrimSpace(heading))
}

func read(m *machine.Machine) (c config, err error) {
	err = yaml.Unmarshal([]byte(m.Text(component.EncryptionFile)), &c)
	hasKey := func(p provider) bool { return !p.isPlain() }
	if err != nil || len(c.Resources) == 0 || !slices.ContainsFunc(c.Resources[0].Providers, hasKey) {
		// The parser's message may quote the key.
		return c, fmt.Errorf("%s is damaged, or holds no key; %s", component.EncryptionFile, putBack)
	}
	return c, nil
}

const putBack = "copy it from another control plane, or take it out of a backup with " +
	"`tar -xOf BACKUP files" + component.EncryptionFile + "`"

func (c config) encrypts() bool { return !c.Resources[0].Providers[0].isPlain() }

// writeKey makes the key if there is none, and says whether the API server is to write with it.
type writeKey struct {
	encrypt bool
	// shared makes the key that every control plane of the cluster would, so that it need not travel.
	shared bool
	// cipher is the provider of a new key.
	cipher string
}

func (a writeKey) do(_ context.Context, m *machine.Machine) error {
	c, err := read(m)
	if !m.Exists(component.EncryptionFile) {
		c, err = a.newConfig(m)
	}
	if err != nil {
		return err
	}
	text, err := c.encode(slices.DeleteFunc(c.Resources[0].Providers, provider.isPlain), a.encrypt)
	if err == nil {
		_, err = m.WriteFile(component.EncryptionFile, []byte(text), 0o600)
	}
	return err
}

// encode returns the file's text with these keys for Secrets. With encrypt, the first of them writes.
func (c config) encode(keys []provider, encrypt bool) (string, error) {
	place := 0
	if encrypt {
		place = len(keys)
	}
	c.Resources[0].Providers = slices.Insert(keys, place, provider{"identity": json.RawMessage("{}")})
	data, err := yaml.Marshal(c)
	return heading + string(data), err
}

func newProvider(cipher string, key Key) (provider, error) {
	keys, err := json.Marshal(map[string][]Key{"keys": {key}})
	return provider{cipher: keys}, err
}

func (a writeKey) newConfig(m *machine.Machine) (config, error) {
	secret, err := a.newSecret(m)
	key, encodeErr := newProvider(a.cipher, Key{"hyperkube", secret})
	return config{
		APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration",
		Resources: []resource{{Resources: []string{"secrets"}, Providers: []provider{key}}},
	}, errors.Join(err, encodeErr)
}

func (a writeKey) newSecret(m *machine.Machine) ([]byte, error) {
	secret := make([]byte, 32)
	if !a.shared {
		_, err := rand.Read(secret)
		return secret, err
	}
	// Whoever has this key can already make a token that reads every Secret.
	signer, err := keyutil.PrivateKeyFromFile(m.Path(component.PKIDir + "/sa.key"))
	if err != nil {
		return nil, err
	}
	// Encoded anew, so that a copy with other line ends gives the same.
	material, err := keyutil.MarshalPrivateKeyToPEM(signer)
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, material, nil, "hyperkube: Secrets at rest", len(secret))
}
