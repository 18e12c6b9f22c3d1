package cri

import (
	"errors"
	"fmt"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/node/machine"
)

// The runtimes' names.
const (
	Containerd = "containerd"
	Docker     = "docker"
	CRIO       = "crio"
)

// Runtime is a container runtime on this machine.
type Runtime struct {
	Name     string
	Endpoint Endpoint
}

// Unit returns the runtime's systemd unit.
func (r Runtime) Unit() string {
	if r.IsBundled() {
		return BundledUnit
	}
	return r.Name + ".service"
}

// On returns a client for the runtime on a machine.
func (r Runtime) On(m *machine.Machine) machine.Runtime { return m.Runtime(string(r.Endpoint)) }

// Socket returns the endpoint's path.
func (e Endpoint) Socket() string { return strings.TrimPrefix(string(e), "unix://") }

// known is in the order of preference: containerd is also found beside the others, as a part of Docker.
var known = []struct {
	Runtime
	server, client string
}{
	{Runtime{CRIO, "unix:///run/crio/crio.sock"}, "crio", "podman"},
	{Runtime{Docker, "unix:///run/cri-dockerd.sock"}, "cri-dockerd", "docker"},
	{Runtime{Containerd, "unix:///run/containerd/containerd.sock"}, "containerd", "ctr"},
}

// ErrNoRuntime says that Detect found nothing.
var ErrNoRuntime = errors.New("no container runtime is installed; install containerd, or a release that was built with `runtime: true`")

// Named returns the runtime of this name.
func Named(name string) (Runtime, error) {
	var names []string
	for _, candidate := range known {
		if strings.EqualFold(strings.ReplaceAll(name, "-", ""), candidate.Name) {
			return candidate.Runtime, nil
		}
		names = append(names, candidate.Name)
	}
	return Runtime{}, fmt.Errorf("unknown runtime %q; %s", name, suggest.Hint(name, names))
}

// At returns the runtime behind a kubelet's --container-runtime-endpoint.
func At(endpoint string) Runtime {
	at := Endpoint("unix://" + Endpoint(endpoint).Socket())
	for _, name := range []string{Containerd, CRIO, Docker} {
		if strings.Contains(endpoint, name) {
			return Runtime{name, at}
		}
	}
	return Runtime{Containerd, at}
}

// Detect returns the runtime that runs, else one that is installed, else one whose client is.
func Detect(m *machine.Machine) (Runtime, error) {
	var installed, clientOnly []Runtime
	for _, candidate := range known {
		switch {
		case m.Exists(candidate.Endpoint.Socket()):
			return candidate.Runtime, nil
		case m.Programs.Has(candidate.server):
			installed = append(installed, candidate.Runtime)
		case m.Programs.Has(candidate.client):
			clientOnly = append(clientOnly, candidate.Runtime)
		}
	}
	if found := append(installed, clientOnly...); len(found) > 0 {
		return found[0], nil
	}
	return Runtime{}, ErrNoRuntime
}
