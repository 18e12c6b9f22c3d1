package etcd

import (
	"context"

	"hyperpack/internal/node/machine"
)

// MembershipFile holds the Membership of a node whose etcd is open to other members.
const MembershipFile = machine.StateDir + "/member.json"

// Stage is how far a member has come.
type Stage string

// The stages. One that is Joining may have been promoted a moment ago.
const (
	Joining Stage = "joining"
	Voting  Stage = "voting"
	Left    Stage = "left"
)

// Membership is this node's place among several control planes.
type Membership struct {
	Stage Stage `json:"stage"`
	// ID is 0 until etcd lists the node.
	ID uint64 `json:"id,omitempty,string"`
	// Peers are the client URLs of the other members as last seen, to ask while this one is down.
	Peers []string `json:"peers,omitempty"`
	// InitialCluster and Entry are as in render.Member.
	InitialCluster string `json:"initialCluster,omitempty"`
	Entry          string `json:"entry,omitempty"`
	// Applied is render.ClusterKeys of the kube-env that was last applied.
	Applied string `json:"applied,omitempty"`
}

// ReadMembership returns nil for a node whose etcd is its own alone.
func ReadMembership(m *machine.Machine) (*Membership, error) {
	return machine.ReadRecord[*Membership](m, MembershipFile)
}

// Write stores the record.
func (s Membership) Write(m *machine.Machine) error { return m.WriteRecord(MembershipFile, s) }

// UpdateMembership changes the record, if there is one.
func UpdateMembership(m *machine.Machine, change func(*Membership)) error {
	stored, err := ReadMembership(m)
	if err != nil || stored == nil {
		return err
	}
	change(stored)
	return stored.Write(m)
}

// HasPeers reports whether this node's etcd is, or may at any time become, one member of several.
// It asks only the disk.
func HasPeers(m *machine.Machine) bool { return m.Exists(MembershipFile) }

// ForgetPeers makes the next set-up run etcd as the only member, on loopback. It is for data that has
// been restored as such.
type ForgetPeers struct{}

func (ForgetPeers) String() string { return "remove " + MembershipFile }

// Do implements machine.Action.
func (ForgetPeers) Do(_ context.Context, m *machine.Machine) error { return m.Remove(MembershipFile) }
