package state

import (
	"time"

	"hyperpack/internal/model/installtree"
)

// OutgoingDir holds a rollout's request, bundles, keys and values. It is apart from what this node may receive meanwhile.
const OutgoingDir = RolloutDir + "/outgoing"

// RolloutFile exists on the node that drives a rollout, until that has ended.
var RolloutFile = Record[*Rollout]{Path: installtree.RolloutFile, Format: 1}

// Rollout is what the command asks of its unit, and how far that has come.
type Rollout struct {
	// Name, Tag and Kubernetes are those of the release to go to.
	Name       string `json:"name"`
	Tag        string `json:"tag"`
	Kubernetes string `json:"kubernetes"`
	// Back says that this is each node's previous release. Bundles then has only the ID of this node's.
	Back bool `json:"back,omitempty"`
	// RestoreVolumes says that the volumes which RestoringVolumesFile holds go back with the charts.
	RestoreVolumes bool `json:"restoreVolumes,omitempty"`
	// Bundles has one for each architecture.
	Bundles map[string]RolloutBundle `json:"bundles"`
	// Signed says that each bundle has its signature, and that every node is to trust the keys beside them.
	Signed bool `json:"signed,omitempty"`
	// Later holds the releases to go to afterwards, in order.
	Later []RolloutStep `json:"later,omitempty"`
	// Current says that the bundle is of this node's own release, and DryRun that no node is to be changed.
	Current bool `json:"current,omitempty"`
	DryRun  bool `json:"dryRun,omitempty"`
	// Charts says that the release has some, and SameCharts that this node's release has the same.
	Charts     bool `json:"charts,omitempty"`
	SameCharts bool `json:"sameCharts,omitempty"`
	// Values names the charts for which the site has given new values. They are for the last release.
	Values []string `json:"values,omitempty"`
	// Program is the file of the hyperkube that was asked to roll out.
	Program string `json:"program"`
	// Skip names the nodes to leave as they are.
	Skip []string `json:"skip,omitempty"`
	// Timeout is handed to each node's install.
	Timeout      time.Duration `json:"timeout"`
	DrainTimeout time.Duration `json:"drainTimeout"`

	Stage RolloutStage `json:"stage,omitempty"`
	// KeepNodes says that the product was down before and its charts do not change, so going back would fix nothing.
	KeepNodes bool `json:"keepNodes,omitempty"`
	// Resumed says that an earlier run of this request was interrupted.
	Resumed bool `json:"resumed,omitempty"`
}

// RolloutStep is a release that a rollout has yet to begin.
type RolloutStep struct {
	Bundles map[string]RolloutBundle `json:"bundles"`
	Signed  bool                     `json:"signed,omitempty"`
}

// RolloutStage is recorded before the work that it names. It is empty until the first change.
type RolloutStage string

// The stages.
const (
	RolloutNodes  RolloutStage = "nodes"
	RolloutCharts RolloutStage = "charts"
	RolloutUndo   RolloutStage = "undo"
	RolloutEnded  RolloutStage = "ended"
)

// RolloutBundle is a verified bundle or delta in OutgoingDir.
type RolloutBundle struct {
	// ID is the payload's, which tells apart two builds with one name.
	ID     string `json:"id"`
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size,omitempty"`
	// Name is the file's, as a signed list has it.
	Name string `json:"name,omitempty"`
	// BaseID and BaseName are those of the release that a delta needs.
	BaseID   string `json:"baseID,omitempty"`
	BaseName string `json:"baseName,omitempty"`
}

// Dir returns the folder of the bundle and its signature.
func (b RolloutBundle) Dir() string { return OutgoingDir + "/" + b.SHA256 }

// Path returns the bundle's file.
func (b RolloutBundle) Path() string { return b.Dir() + "/" + b.Name }
