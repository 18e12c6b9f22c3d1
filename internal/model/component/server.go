package component

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"hyperpack/internal/model/flaglist"
)

// Server is what units, static pods and health checks need to know of a long-running component.
type Server struct {
	ControlPlane bool
	// ArgsKey is the kube-env key that holds more flags.
	ArgsKey string
	// Flags are the defaults that are the same on every node.
	Flags  flaglist.List
	Health Health

	// Notify says that the server tells systemd when it is ready.
	Notify bool
	// After lists the units that it starts after, where they are present.
	After []string
	// Privileged servers manage the host, and get no sandbox. The others keep only Capabilities.
	Privileged   bool
	Capabilities []string

	// CPU and Memory are a static pod's requests.
	CPU, Memory string
	// Mounts are what a static pod needs of the host, beyond the files that its flags name.
	Mounts []Mount
}

// Mount is a host path that a static pod sees at the same place.
type Mount struct {
	Path     string
	File     bool
	Writable bool
	// Create makes the path if it is missing. Otherwise the pod waits for it.
	Create bool
	// Optional lets the pod start without the path, on a host that lacks it.
	Optional bool
}

// Health is where a server answers health checks.
type Health struct {
	Scheme string
	Host   string
	Port   int
	// Live fails when a restart would help. Ready, where there is one, fails until the server is of use.
	Live, Ready string
	// HostFlag and PortFlag move the endpoint. HostFlag may carry a port too, or be a list of URLs.
	HostFlag, PortFlag string
}

// URL returns the address of one of the endpoint's paths.
func (h Health) URL(path string) string {
	return h.Scheme + "://" + net.JoinHostPort(h.Host, strconv.Itoa(h.Port)) + path
}

// With returns the endpoint of a server that runs with these flags. Its port is 0 if they turn it off.
func (h Health) With(flags flaglist.List) Health {
	if value, ok := flags.Lookup(h.HostFlag); ok {
		h = h.at(value)
	}
	if value, ok := flags.Lookup(h.PortFlag); ok {
		if port, err := strconv.ParseUint(value, 0, 16); err == nil {
			h.Port = int(port)
		}
	}
	return h
}

func (h Health) at(address string) Health {
	if address == "" {
		h.Port = 0
		return h
	}
	address, _, _ = strings.Cut(address, ",")
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		h.Scheme, address = scheme, strings.TrimSuffix(rest, "/")
	}
	if host, port, err := net.SplitHostPort(address); err == nil {
		address = host
		h.Port, _ = strconv.Atoi(port)
	}
	if ip, err := netip.ParseAddr(address); err == nil && !ip.IsUnspecified() {
		h.Host = ip.String()
	}
	return h
}
