package bundle

import "hyperpack/internal/node/state"

const (
	// ReceivedDir is where a node has the bundle that a rollout has sent it.
	ReceivedDir = state.RolloutDir + "/received.d"
	// Received matches ReceivedDir, and the single file that earlier releases send.
	Received = state.RolloutDir + "/received*"
)
