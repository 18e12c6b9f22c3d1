package kubeenv

import (
	"errors"
	"net/url"
	"strings"
)

// AnyRegistry stands for every registry that has no mirror of its own.
const AnyRegistry = "*"

// Mirror is where the runtime first asks for a registry's images.
type Mirror struct{ Registry, URL string }

func mirror(pair string) (Mirror, error) {
	name, address, _ := strings.Cut(pair, "=")
	if strings.Contains(address, "@") {
		return Mirror{}, errors.New("a mirror's URL cannot hold a user or a password; give pods an imagePullSecret instead")
	}
	name = strings.ToLower(name)
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.RawQuery+u.Fragment != "" ||
		name != AnyRegistry && (!registryPattern.MatchString(name) || strings.Contains(name, "/")) {
		return Mirror{}, invalid(pair, "a registry's host and its mirror, such as docker.io=https://mirror.example.com")
	}
	return Mirror{name, strings.TrimSuffix(u.String(), "/")}, nil
}
