package cri

import (
	"errors"
	"strings"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/node/state"
)

// The bundled runtime's paths. It shares none of this with a containerd of the host's.
const (
	BundledUnit     = "hyperkube-containerd.service"
	BundledUnitFile = "/etc/systemd/system/" + BundledUnit
	BundledPrograms = state.RuntimeDir + "/current"
	BundledState    = "/run/hyperkube/containerd"

	BundledEndpoint = "unix://" + BundledState + "/containerd.sock"
)

// Bundled returns the runtime that comes with a release.
func Bundled() Runtime { return Runtime{Containerd, BundledEndpoint} }

// IsBundled reports whether the runtime is the release's, and not the host's.
func (r Runtime) IsBundled() bool { return r.Endpoint == BundledEndpoint }

// Service returns the name by which journalctl and systemctl know the runtime.
func (r Runtime) Service() string { return strings.TrimSuffix(r.Unit(), ".service") }

// Ctr returns the program that is containerd's own client.
func (r Runtime) Ctr() string {
	if r.IsBundled() {
		return BundledPrograms + "/" + bundled.BinDir + "/" + bundled.Ctr
	}
	return bundled.Ctr
}

// Store returns the folder in which the runtime keeps images, unless it is told of another.
func (r Runtime) Store() string {
	if r.IsBundled() {
		return state.RuntimeStore
	}
	return map[string]string{Containerd: "/var/lib/containerd", CRIO: "/var/lib/containers", Docker: "/var/lib/docker"}[r.Name]
}

// ErrNotStarted says that the bundled runtime has not been unpacked yet.
var ErrNotStarted = errors.New("the bundled runtime starts when the node is set up; run `hyperkube node configure` first")
