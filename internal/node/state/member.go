package state

import (
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/machine"
)

// MemberFile exists on a node whose etcd is open to other members.
var MemberFile = Record[*Membership]{Path: Dir + "/member.json", Format: 1}

// GuardFile keeps etcd from starting empty. etcd reads it by itself.
var GuardFile = Record[etcdguard.Guard]{Path: etcdguard.File, Format: 1}

// MemberStage is how far a member has come.
type MemberStage string

// The stages. One that is Joining may have been promoted a moment ago.
const (
	Joining MemberStage = "joining"
	Voting  MemberStage = "voting"
	Left    MemberStage = "left"
)

// Membership is this node's place among several control planes.
type Membership struct {
	Stage MemberStage `json:"stage"`
	// ID is 0 until etcd lists the node.
	ID uint64 `json:"id,omitempty,string"`
	// Peers are the client URLs of the other members as last seen, to ask while this one is down.
	Peers []string `json:"peers,omitempty"`
	// InitialCluster and Entry are as in render.Member.
	InitialCluster string `json:"initialCluster,omitempty"`
	Entry          string `json:"entry,omitempty"`
	// Applied is render.ClusterKeys of the kube-env that was last applied.
	Applied string `json:"applied,omitempty"`
	// Aside is the folder for the damaged data of a member that is healing.
	Aside string `json:"aside,omitempty"`
}

// UpdateMembership changes the record, if there is one.
func UpdateMembership(m *machine.Machine, change func(*Membership)) error {
	return MemberFile.Update(m, func(stored *Membership) *Membership {
		change(stored)
		return stored
	})
}

// Write stores the record.
func (s Membership) Write(m *machine.Machine) error { return MemberFile.Write(m, &s) }
