package state

import "hyperpack/internal/model/installtree"

// MountsFile lists the folders without which the node must not start.
var MountsFile = Record[[]Folder]{Path: installtree.MountsFile, Format: 1, Derived: true}

// BackupMountFile says which mount holds the folder for backups. The node starts without that one.
var BackupMountFile = Record[[]Folder]{Path: Dir + "/backup-mount.json", Format: 1}

// Folder is one that the node uses.
type Folder struct {
	Path string `json:"path"`
	// Mount is the mount point that holds it, or "" on the root file system.
	Mount string `json:"mount,omitempty"`
	// Runtime marks the container runtime's.
	Runtime bool `json:"runtime,omitempty"`
}
