package etcd

import (
	"context"

	"hyperpack/internal/node/machine"
)

// MembershipFile is there on a node whose etcd is open to other members.
const MembershipFile = machine.StateDir + "/member.json"

// HasPeers reports whether this node's etcd is, or may at any time become, one member of several.
// It asks only the disk.
func HasPeers(m *machine.Machine) bool { return m.Exists(MembershipFile) }

// ForgetPeers makes the next set-up run etcd as the only member, on loopback. It is for data that has
// been restored as such.
type ForgetPeers struct{}

func (ForgetPeers) String() string { return "remove " + MembershipFile }

// Do implements machine.Action.
func (ForgetPeers) Do(_ context.Context, m *machine.Machine) error { return m.Remove(MembershipFile) }
