package state

import (
	"net/netip"
	"time"

	"hyperpack/internal/model/etcdmove"
)

var (
	// AddressFile holds the Address.
	AddressFile = Record[Address]{Path: Dir + "/address.json", Format: 1, Derived: true}
	// MoveFile exists from when a member of etcd gets a new address until the others know it. etcd reads it by itself.
	MoveFile = Record[etcdmove.Move]{Path: etcdmove.File, Format: 1}
)

// Address is the node's address, and what tells its successor when the machine is moved.
type Address struct {
	IP netip.Addr `json:"ip"`
	// Device is the interface that has it, and Others are that interface's other addresses.
	Device string       `json:"device"`
	Others []netip.Addr `json:"others,omitempty"`
	// Former holds the node's earlier addresses, the latest first. Moved is when it left that one.
	Former []netip.Addr `json:"former,omitempty"`
	Moved  time.Time    `json:"moved,omitzero"`
}
