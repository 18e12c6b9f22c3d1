package state

import "io/fs"

// RotationFile holds the Rotation. It has new keys until they are in their files.
var RotationFile = Record[Rotation]{Path: Dir + "/rotation.json", Format: 1, Private: true}

// Rotation is this node's part in the latest rotation of its cluster's keys.
type Rotation struct {
	// ID and Stage are those of the last turn that the node was given.
	ID    string `json:"id"`
	Stage string `json:"stage"`
	// Pending is stored before any file changes, so that set-up completes it after a power cut, with no API server.
	Pending *RotationChanges `json:"pending,omitempty"`
	// Done says that the servers run on the new files, and that the Node says so.
	Done bool `json:"done,omitempty"`
	// RetiredKeyIDs name the service-account keys whose tokens must be gone from the node's pods before it is Done.
	RetiredKeyIDs []string `json:"retiredKeyIDs,omitempty"`
	// RestartMonitor says that the monitor holds credentials that are about to be refused, or a CA that is.
	RestartMonitor bool `json:"restartMonitor,omitempty"`
	// SecretsKey names the key that the last rotation of it has put first, so that no backup brings back an earlier one.
	SecretsKey string `json:"secretsKey,omitempty"`
	// FormerCAs holds the cluster's earlier CAs in PEM. The token that is left in kube-env names one of them.
	FormerCAs string `json:"formerCAs,omitempty"`
}

// RotationChanges is what one stage changes on one node.
type RotationChanges struct {
	Files []RotatedFile `json:"files,omitempty"`
	// WorkerCA is what a worker is to trust, in PEM.
	WorkerCA string `json:"workerCA,omitempty"`
	// KubeletPair is a worker's new certificate and key.
	KubeletPair string `json:"kubeletPair,omitempty"`
	// Remove holds certificates that the kubelet is to ask for again.
	Remove []string `json:"remove,omitempty"`
	// Restart names what would not be restarted for its changed files alone.
	Restart []string `json:"restart,omitempty"`
	// RetiredSecretsKey is the text of the key's file as it was, for the snapshots that need it.
	RetiredSecretsKey string `json:"retiredSecretsKey,omitempty"`
}

// RotatedFile is a file's new content.
type RotatedFile struct {
	Path string      `json:"path"`
	Data string      `json:"data"`
	Mode fs.FileMode `json:"mode"`
}

// InTurn reports whether the node has a turn that it has not finished.
func (r Rotation) InTurn() bool { return r.ID != "" && !r.Done }
