package state

import (
	"encoding/json"
	"fmt"
	"time"

	"hyperpack/internal/model/builtin"
)

const (
	// SpoolDir holds a restore's volumes until their nodes can take them.
	SpoolDir = Dir + "/restoring-volumes"
	// VolumesBeforeRestorePrefix and a time name the folder, on each node, of the volumes that a restore replaced.
	VolumesBeforeRestorePrefix = builtin.VolumeDir + "/before-restore-"
)

// RestoringVolumesFile exists on a control plane until each volume of a restore is in place.
var RestoringVolumesFile = Record[[]*RestoringVolume]{Path: Dir + "/restoring-volumes.json", Format: 1, Private: true}

// Volume is a folder on one node that a claim is bound to.
type Volume struct {
	// Claim is NAMESPACE/NAME.
	Claim string `json:"claim"`
	Node  string `json:"node"`
	Path  string `json:"path"`
	// Size is the room that it takes on a disk, where that is known.
	Size int64 `json:"size,omitempty"`
	// MayChange says that its owner wants no pause for a backup, and no warning.
	MayChange bool `json:"mayChange,omitempty"`
}

func (v Volume) String() string { return fmt.Sprintf("%s (%s on %s)", v.Claim, v.Path, v.Node) }

// RestoringVolume is a volume on its way from a backup to its place.
type RestoringVolume struct {
	Volume
	// Backup is the file that it comes from, and Part its name in there.
	Backup    string      `json:"backup"`
	Encrypted bool        `json:"encrypted,omitempty"`
	Part      string      `json:"part"`
	Stage     VolumeStage `json:"stage,omitempty"`
	// Began names the folder to which the present data goes.
	Began time.Time `json:"began"`
	// IfMissing says that a folder which is there stays.
	IfMissing bool `json:"ifMissing,omitempty"`
	// Held says that a rollout decides when it is put in place.
	Held bool `json:"held,omitempty"`
	// Problem is why the last try failed.
	Problem string `json:"problem,omitempty"`
	// Pods holds those of its pods that no controller would make again, from before they are deleted.
	Pods []json.RawMessage `json:"pods,omitempty"`
}

// VolumeStage says where a volume's data is. It is empty while that is only in the backup.
type VolumeStage string

// The stages.
const (
	// VolumeSpooled is in SpoolDir, and VolumeStaged on its node, beside its place.
	VolumeSpooled VolumeStage = "spooled"
	VolumeStaged  VolumeStage = "staged"
	// VolumePlaced has pods that may still run on the former data.
	VolumePlaced VolumeStage = "placed"
)
