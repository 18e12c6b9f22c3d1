package kubeenv

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"hyperpack/internal/model/envvalue"
)

func dnsName(value string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(value), ".")
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", envvalue.Invalid(value, `a DNS name of up to 253 letters, digits, "-" and "."`)
	}
	return name, nil
}

func address(value string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(value)
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, envvalue.Invalid(value, "an IP address such as 192.0.2.7")
	}
	return ip.Unmap(), nil
}

func nodeAddress(value string) (netip.Addr, error) {
	ip, err := address(value)
	if err == nil && !ip.IsGlobalUnicast() {
		return netip.Addr{}, fmt.Errorf("%s cannot be a node's address; give one at which other machines reach it", ip)
	}
	return ip, err
}

func host(value string) (string, error) {
	if ip, err := address(value); err == nil {
		return ip.String(), nil
	}
	// Digits and dots alone are a mistyped address, although they make a well-formed name.
	if strings.Trim(value, "0123456789.") == "" {
		return "", envvalue.Invalid(value, "a host name or an IP address")
	}
	return dnsName(value)
}

func altName(value string) (string, error) {
	if domain, ok := strings.CutPrefix(value, "*."); ok {
		name, err := dnsName(domain)
		return "*." + name, err
	}
	return host(value)
}

func hostPort(value string) (string, int, error) {
	name, port := strings.TrimSuffix(strings.TrimPrefix(value, "https://"), "/"), 0
	if strings.Contains(name, "/") {
		return "", 0, envvalue.Invalid(value, "host or host:port (the API server speaks only HTTPS)")
	}
	if before, after, err := net.SplitHostPort(name); err == nil {
		if port, err = envvalue.Port(after); err != nil {
			return "", 0, err
		}
		name = before
	}
	name, err := host(strings.Trim(name, "[]"))
	return name, port, err
}

func ranges(value string) ([]netip.Prefix, error) {
	prefixes, err := envvalue.List(value, func(field string) (netip.Prefix, error) {
		prefix, err := netip.ParsePrefix(field)
		if err != nil || prefix.Addr().Is4In6() {
			return prefix, envvalue.Invalid(field, "a range such as 10.96.0.0/12")
		}
		return prefix.Masked(), nil
	})
	if len(prefixes) > 2 || len(prefixes) == 2 && prefixes[0].Addr().Is4() == prefixes[1].Addr().Is4() {
		return nil, fmt.Errorf("%q has too many ranges; give one, or one for IPv4 and one for IPv6", value)
	}
	return prefixes, err
}

var registryPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:[0-9]+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)*$`)

func registry(value string) (string, error) {
	name := strings.ToLower(strings.TrimSuffix(value, "/"))
	if !registryPattern.MatchString(name) {
		return "", envvalue.Invalid(value, "a registry such as registry.example.com:5000/kubernetes, without a scheme or tag")
	}
	return name, nil
}

func serverURL(value string) (string, error) {
	if u, err := url.Parse(value); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", envvalue.Invalid(value, "a URL such as https://etcd.example.com:2379")
	}
	return value, nil
}

func absolutePath(value string) (string, error) {
	if !path.IsAbs(value) || path.Clean(value) == "/" || strings.ContainsFunc(value, unicode.IsControl) {
		return "", envvalue.Invalid(value, "an absolute path below /")
	}
	return path.Clean(value), nil
}

func socket(value string) (string, error) {
	file, err := absolutePath(strings.TrimPrefix(value, "unix://"))
	if err != nil {
		return "", envvalue.Invalid(value, "a socket such as unix:///run/containerd/containerd.sock")
	}
	return "unix://" + file, nil
}

func token(value string) (Secret, error) {
	if strings.ContainsFunc(value, unicode.IsSpace) {
		return "", errors.New("the token holds white space; paste it again, on one line")
	}
	return Secret(value), nil
}

func addonName(value string) (string, error) {
	if strings.ContainsAny(value, "/.") {
		return "", envvalue.Invalid(value, "an add-on's name; give its key under the spec's addons, not its file")
	}
	return value, nil
}
