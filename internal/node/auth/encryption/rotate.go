package encryption

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// Key is one that Secrets are encrypted with. Its Name is stored with each of them.
type Key struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}

// Use says what an API server does with a new key.
type Use int

// The uses, in the order of a rotation.
const (
	// Read decrypts with it too.
	Read Use = iota
	// Write encrypts with it.
	Write
	// Only knows no other.
	Only
)

func (p provider) has(name string) bool {
	for _, body := range p {
		var parsed struct{ Keys []Key }
		if json.Unmarshal(body, &parsed) == nil && slices.ContainsFunc(parsed.Keys, func(k Key) bool { return k.Name == name }) {
			return true
		}
	}
	return false
}

// CheckRotatable refuses a file with which a rotation could lose data.
func CheckRotatable(m *machine.Machine) error {
	_, err := readRotatable(m)
	return err
}

func readRotatable(m *machine.Machine) (config, error) {
	if !HasKey(m) {
		return config{}, errors.New("hyperkube has no key for this cluster's Secrets; " +
			"to encrypt them, set `KUBE_ENCRYPT_SECRETS: true` and run `hyperkube node configure`")
	}
	c, err := read(m)
	if err != nil {
		return c, err
	}
	foreign := func(p provider) bool { return !p.isPlain() && p.cipher() == "" }
	if !slices.Equal(c.Resources[0].Resources, []string{"secrets"}) || slices.ContainsFunc(c.Resources[0].Providers, foreign) {
		return c, fmt.Errorf("%s has resources or providers of your own beside the Secrets' key; rotate that key yourself", component.EncryptionFile)
	}
	return c, nil
}

// cipher returns the provider's kind, if it is one that set-up uses.
func (p provider) cipher() string {
	for _, kind := range []string{"secretbox", "aescbc"} {
		if p[kind] != nil {
			return kind
		}
	}
	return ""
}

// WithKey returns the text of the node's file with a new key in it. The key needs no Secret if the file has it already.
func WithKey(m *machine.Machine, key Key, use Use) (string, error) {
	c, err := readRotatable(m)
	if err != nil {
		return "", err
	}
	keys := slices.DeleteFunc(slices.Clone(c.Resources[0].Providers), provider.isPlain)
	var fresh provider
	if i := slices.IndexFunc(keys, func(p provider) bool { return p.has(key.Name) }); i >= 0 {
		fresh = keys[i]
		keys = slices.Delete(keys, i, i+1)
	} else if len(key.Secret) == 0 {
		return "", fmt.Errorf("%s has lost the new key %s; copy the file from another control plane", component.EncryptionFile, key.Name)
	} else if fresh, err = newProvider(keys[0].cipher(), key); err != nil {
		return "", err
	}
	switch use {
	case Read:
		keys = append(keys, fresh)
	case Write:
		keys = slices.Insert(keys, 0, fresh)
	case Only:
		keys = []provider{fresh}
	}
	return c.encode(keys, c.encrypts())
}

// IsFirstKey reports whether, in the text of a file of keys, no key for Secrets comes before the one of this name.
func IsFirstKey(text []byte, name string) bool {
	var c config
	if yaml.Unmarshal(text, &c) != nil || len(c.Resources) == 0 {
		return false
	}
	keys := slices.DeleteFunc(c.Resources[0].Providers, provider.isPlain)
	return len(keys) > 0 && keys[0].has(name)
}

// NeedsOtherKey reports whether a value in etcd is encrypted, and not with the key of this name.
func NeedsOtherKey(stored []byte, name string) bool {
	// As in k8s:enc:secretbox:v1:NAME:DATA.
	const fields = 6
	parts := bytes.SplitN(stored, []byte(":"), fields)
	return bytes.HasPrefix(stored, []byte("k8s:enc:")) && (len(parts) < fields || string(parts[4]) != name)
}
