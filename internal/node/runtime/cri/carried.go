package cri

import (
	"strings"

	"hyperpack/internal/model/carried"
	"hyperpack/internal/node/machine"
)

// Where the runtime that a release carries lives. It shares none of this with a containerd of the host's.
const (
	CarriedUnit     = "hyperkube-containerd.service"
	CarriedUnitFile = "/etc/systemd/system/" + CarriedUnit
	// CarriedDir holds its settings and its programs, and CarriedPrograms is the link to those in use.
	CarriedDir      = machine.StateDir + "/runtime"
	CarriedPrograms = CarriedDir + "/current"
	// CarriedStore holds its images and containers, and CarriedState what lasts until the next boot.
	CarriedStore = machine.StateDir + "/containerd"
	CarriedState = "/run/hyperkube/containerd"

	CarriedEndpoint = "unix://" + CarriedState + "/containerd.sock"
)

// Carried returns the runtime that a release carries.
func Carried() Runtime { return Runtime{Containerd, CarriedEndpoint} }

// IsCarried reports whether the runtime is the release's, and not the host's.
func (r Runtime) IsCarried() bool { return r.Endpoint == CarriedEndpoint }

// Service returns the name by which journalctl and systemctl know the runtime.
func (r Runtime) Service() string { return strings.TrimSuffix(r.Unit(), ".service") }

// Ctr returns the program that is containerd's own client.
func (r Runtime) Ctr() string {
	if r.IsCarried() {
		return CarriedPrograms + "/" + carried.BinDir + "/" + carried.Ctr
	}
	return carried.Ctr
}

// Store returns the folder in which the runtime keeps images, unless it is told of another.
func (r Runtime) Store() string {
	if r.IsCarried() {
		return CarriedStore
	}
	return map[string]string{Containerd: "/var/lib/containerd", CRIO: "/var/lib/containers", Docker: "/var/lib/docker"}[r.Name]
}
