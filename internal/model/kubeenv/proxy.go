package kubeenv

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"hyperpack/internal/model/envvalue"
)

// proxyKeys are often given twice, in upper and in lower case, since programs differ in which they read.
var proxyKeys = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

// withoutProxyTwins drops each proxy key that is also given in upper case, which is the one that Go prefers.
func withoutProxyTwins(assignments []assignment) []assignment {
	var upper []string
	for _, a := range assignments {
		if slices.Contains(proxyKeys, a.key) {
			upper = append(upper, a.key)
		}
	}
	return slices.DeleteFunc(assignments, func(a assignment) bool {
		return !slices.Contains(upper, a.key) && slices.Contains(upper, strings.ToUpper(a.key))
	})
}

// proxyURL never quotes the value, which may hold a password.
func proxyURL(value string) (Secret, error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || strings.ContainsFunc(value, unicode.IsSpace) || strings.ContainsAny(u.Host, "$`") ||
		!slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		return "", errors.New("this is not a URL such as http://proxy.example.com:3128; " +
			"nothing is expanded, and a password needs its special characters as %XX")
	}
	return Secret(value), nil
}

func proxyExemption(value string) (string, error) {
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("$`'\"\\", r) }) {
		return "", envvalue.Invalid(value, "a host, a domain, an address or a range")
	}
	return value, nil
}

// HasProxyPassword reports whether a proxy's URL names a user.
func (e *Env) HasProxyPassword() bool { return strings.Contains(string(e.HTTPProxy+e.HTTPSProxy), "@") }
