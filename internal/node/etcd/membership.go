package etcd

import (
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// HasPeers reports whether this node's etcd is, or may at any time become, one member of several.
// It asks only the disk.
func HasPeers(m *machine.Machine) bool { return state.MemberFile.Exists(m) }

// ForgetPeers makes the next set-up run etcd as the only member, on loopback. It is for data that has
// been restored as such.
func ForgetPeers() machine.Action { return machine.RemoveFile{Path: state.MemberFile.Path} }
