package machine

import (
	"context"
	"net/netip"
)

// NetworkPart is some of what the pod network's agent gives the kernel, as a user would name it.
type NetworkPart string

// The parts.
const (
	Routing      NetworkPart = "the pod network's routes and policies"
	Masquerading NetworkPart = "the pod network's masquerading"
)

// Route is one of the host's own.
type Route struct {
	To netip.Prefix
	// Via is not valid for a route with no gateway.
	Via    netip.Addr
	Device string
}

// Link is a network interface.
type Link struct {
	// Master is the name of the bridge that it is a port of.
	Name, Master string
	Up           bool
	MTU          int
	// Addresses leaves out the link-local ones, and Routes those with a gateway.
	Addresses, Routes []netip.Prefix
}

// PodNetwork is what outlives the agent, and the host's network around it.
type PodNetwork interface {
	HasNetwork(NetworkPart) bool
	RemoveNetwork(NetworkPart) error
	// CloseNetwork blocks what is forwarded from and to a bridge, until an agent replaces that or Routing is removed.
	CloseNetwork(bridge string) error
	// Links lists the interfaces by name.
	Links() (map[string]Link, error)
	// SetLink brings an interface up, and sets its MTU unless that is 0. Given Addresses, it is a bridge: it is
	// created if it is missing, and gets just those, each with the route to its subnet.
	SetLink(Link) error
	// DeleteDevice deletes a network interface.
	DeleteDevice(name string) error
	// Routes lists the main table, without the agent's routes.
	Routes() []Route
	// Dial connects to a host:port and hangs up. It returns the addresses of both ends. Over UDP it sends nothing.
	Dial(ctx context.Context, network, address string) (local, remote netip.Addr, err error)
}
