package bundle

import "hyperpack/internal/node/machine"

const (
	// RolloutDir holds a rollout's bundles while they are needed, and its backup.
	RolloutDir = machine.StateDir + "/rollout"
	// ReceivedDir is where a node has the bundle that a rollout has sent it.
	ReceivedDir = RolloutDir + "/received.d"
	// Received matches ReceivedDir, and the single file that earlier releases send.
	Received = RolloutDir + "/received*"
)
