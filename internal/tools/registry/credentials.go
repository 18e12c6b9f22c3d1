package registry

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// keychain looks through credential files in order. go-containerregistry's own stops at the first
// file that exists, so any Docker configuration would hide a `podman login`.
type keychain []string

func (k keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	for _, file := range k {
		found, err := lookUp(file, target)
		if err != nil {
			return nil, fmt.Errorf("cannot take credentials for %s from %s: %w; fix the file, or log in again",
				target.RegistryStr(), file, err)
		}
		if found != (authn.AuthConfig{}) {
			return authn.FromConfig(found), nil
		}
	}
	return authn.Anonymous, nil
}

func lookUp(file string, target authn.Resource) (authn.AuthConfig, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return authn.AuthConfig{}, nil
	} else if err != nil {
		return authn.AuthConfig{}, err
	}
	settings, err := config.LoadFromReader(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	if err != nil {
		return authn.AuthConfig{}, err
	}
	key := target.RegistryStr()
	within := target.String()
	if key == name.DefaultRegistry {
		key, within = authn.DefaultAuthKey, "docker.io"+within[len(name.DefaultRegistry):]
	}
	// Podman can log in to one namespace of a registry, and the longest match counts.
	for ; within != "."; within = path.Dir(within) {
		if entry := settings.AuthConfigs[within]; entry.Password != "" && within != key {
			return authn.AuthConfig{Username: entry.Username, Password: entry.Password}, nil
		}
	}
	entry, err := settings.GetAuthConfig(key)
	return authn.AuthConfig{
		Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken,
	}, err
}
