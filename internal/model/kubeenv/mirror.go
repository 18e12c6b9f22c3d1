package kubeenv

import (
	"errors"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"hyperpack/internal/model/envvalue"
)

// AnyRegistry stands for every registry that has no mirror of its own.
const AnyRegistry = "*"

// Mirror is where the runtime first asks for a registry's images.
type Mirror struct{ Registry, URL string }

func mirror(pair string) (Mirror, error) {
	name, address, _ := strings.Cut(pair, "=")
	if strings.Contains(address, "@") {
		return Mirror{}, errors.New("a mirror's URL cannot hold a user or a password; name the mirror with https for one registry, " +
			"and give pods an imagePullSecret whose server is that registry, as in the image's name, and not the mirror")
	}
	name = strings.ToLower(name)
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.RawQuery+u.Fragment != "" ||
		name != AnyRegistry && (!registryPattern.MatchString(name) || strings.Contains(name, "/")) {
		return Mirror{}, envvalue.Invalid(pair, "a registry's host and its mirror, such as docker.io=https://mirror.example.com")
	}
	return Mirror{name, strings.TrimSuffix(u.String(), "/")}, nil
}

// GetsPullSecrets reports whether the mirror may be given the pull secrets of pods. It must be named for
// their registry, and the way to it must be private. A registry that is named as its own mirror is how
// an operator says that it speaks plain HTTP, and its own secret is not kept from it.
func (m Mirror) GetsPullSecrets() bool {
	u, err := url.Parse(m.URL)
	if err != nil || m.Registry == AnyRegistry {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // A name gives the zero address, which is not loopback.
	return u.Scheme == "https" || address.IsLoopback() || u.Hostname() == "localhost" || strings.EqualFold(u.Host, m.Registry)
}

// APIs returns where the mirror's registry API may be, in the order in which to try. A path with no /v2 is
// either the beginning of each image's name, as with Harbor, or a folder of the server, as with Nexus.
// The first comes first because a web page may answer for any other path, where the API says "not found".
func (m Mirror) APIs() []string {
	u, err := url.Parse(m.URL)
	if err != nil {
		return nil
	}
	server, folder := u.Scheme+"://"+u.Host, path.Clean("/"+u.EscapedPath())
	switch {
	case folder == "/":
		return []string{server + "/v2"}
	case strings.Contains(folder+"/", "/v2/"):
		return []string{server + folder}
	}
	return []string{server + "/v2" + folder, server + folder + "/v2"}
}
