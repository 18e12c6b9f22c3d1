package state

// BalancerFile holds what a worker's balancer has learned.
var BalancerFile = Record[KnownServers]{Path: Dir + "/balancer.json", Format: 1}

// CNIFile holds the CNIPlacement.
var CNIFile = Record[CNIPlacement]{Path: Dir + "/podnet.json", Format: 1}

// KnownServers is the API servers that a worker knows of, each as host:port.
type KnownServers struct {
	// Given is kube-env's address. What was learned under another is not used.
	Given  string   `json:"given"`
	Listed []string `json:"listed,omitempty"`
	// Former were listed once, the latest first. A server that is only down is not listed, and may be all
	// that is up when this node next starts.
	Former []string `json:"former,omitempty"`
	// Revision is one that the cluster's etcd has reached. A server that is far behind it is from before a restore.
	Revision int64 `json:"revision,omitempty"`
}

// CNIPlacement is what set-up did for a runtime whose folders are not the usual ones.
type CNIPlacement struct {
	// ConfigDir is the runtime's CNI folder, or "" for the usual one.
	ConfigDir string `json:"configDir,omitempty"`
	// Copies holds the SHA-256 of each plugin that set-up copied, by the copy's path. A file there
	// with other content is someone else's.
	Copies map[string]string `json:"copies,omitempty"`
}
