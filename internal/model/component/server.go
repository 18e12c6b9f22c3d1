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
	// ControlPlane keeps it off workers.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// StartOrder lets each server find what it needs: a lower one starts first.
	StartOrder int `json:"startOrder"`
	// Essential says that a node of its role cannot be set up from a release without it. Of another,
	// Without is the warning, if one is due.
	Essential bool   `json:"essential,omitempty"`
	Without   string `json:"without,omitempty"`
	// ArgsKey is the kube-env key that holds more flags.
	ArgsKey string `json:"argsKey"`
	// Flags are the defaults that are the same on every node.
	Flags  flaglist.List `json:"-"`
	Health Health        `json:"health"`
	// Privileged servers manage the host, and get no sandbox. The others keep only Capabilities.
	Privileged   bool     `json:"privileged,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`

	// Notify says that the server tells systemd when it is ready.
	Notify bool `json:"notify,omitempty"`
	// After lists the units that it starts after, where they are present.
	After   []string `json:"after,omitempty"`
	Service Service  `json:"service"`

	// StaticPod says that the kubelet runs it in the mode pods. The fields below are for that pod.
	StaticPod bool `json:"staticPod,omitempty"`
	// CPU and Memory are its requests.
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
	// Mounts are what it needs of the host, beyond the files that its flags name.
	Mounts []Mount `json:"mounts,omitempty"`
	// FromKubelet is a flag that it takes from its kubelet unless it is given. That makes a manifest
	// fit any node.
	FromKubelet PodField `json:"fromKubelet,omitzero"`
}

// Service holds the particulars of a server's unit.
type Service struct {
	Documentation string `json:"documentation,omitempty"`
	// ConfiguredBy is the file without which the unit waits, if that is not the server's ArgsFile.
	ConfiguredBy string `json:"configuredBy,omitempty"`
	// EnvironmentFiles are read after ArgsFile, and before the operator's.
	EnvironmentFiles []string `json:"environmentFiles,omitempty"`
	// Variables hold more flags, which come after the node's and before DAEMON_ARGS.
	Variables []string `json:"variables,omitempty"`
	// WritesHome leaves /home writable in the sandbox.
	WritesHome bool `json:"writesHome,omitempty"`
	// Settings are further lines of [Service], each as Key=Value.
	Settings []string `json:"settings,omitempty"`
}

// PodField gives a flag the value of one of its pod's fields, by way of a variable.
type PodField struct {
	Flag     string `json:"flag"`
	Variable string `json:"variable"`
	Field    string `json:"field"`
}

// Mount is a host path that a static pod sees at the same place.
type Mount struct {
	Path     string `json:"path"`
	File     bool   `json:"file,omitempty"`
	Writable bool   `json:"writable,omitempty"`
	// Create makes the path if it is missing. Otherwise the pod waits for it.
	Create bool `json:"create,omitempty"`
	// Optional lets the pod start without the path, on a host that lacks it.
	Optional bool `json:"optional,omitempty"`
}

// Health is where a server answers health checks.
type Health struct {
	Scheme string `json:"scheme"`
	Host   string `json:"host"`
	Port   int    `json:"port"`
	// Live fails when a restart would help. Ready, where there is one, fails until the server is of use.
	Live  string `json:"live"`
	Ready string `json:"ready,omitempty"`
	// HostFlag and PortFlag move the endpoint. HostFlag may carry a port too, or be a list of URLs.
	HostFlag string `json:"hostFlag,omitempty"`
	PortFlag string `json:"portFlag,omitempty"`
	// MutualTLS says that over https the endpoint wants a client's certificate.
	MutualTLS bool `json:"mutualTLS,omitempty"`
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
