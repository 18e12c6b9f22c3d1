package state

import "net/netip"

// PodsFile holds the PodRestarts.
var PodsFile = Record[PodRestarts]{Path: Dir + "/pods.json", Format: 1}

// PodRestarts is what set-up needs to restart a pod once, and only when it must.
type PodRestarts struct {
	// Address is the node's address that the running pods were given.
	Address netip.Addr `json:"address"`
	// Unconfirmed holds the UIDs of the pods that were restarted to repair their network, and have not been seen to work since.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
}
