package state

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// MonitorFile lists the loops that the monitor runs. It is out of date while the monitor is stopped.
	MonitorFile = Record[[]Loop]{Path: RunDir + "/monitor.json", Format: 1}
	// ReconcilerFile says what the reconciler last found.
	ReconcilerFile = Record[Reconciler]{Path: RunDir + "/reconciler.json", Format: 1}
)

// Loop is one of the monitor's jobs.
type Loop struct {
	Name string `json:"name"`
	// Since is when it last started, or failed.
	Since time.Time `json:"since"`
	// Problem is why it last failed. It is empty again once the loop has run for a while.
	Problem  string `json:"problem,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
}

// Reconciler is the result of the reconciler's latest pass.
type Reconciler struct {
	Checked time.Time `json:"checked"`
	// Resting says why it left the node, or the cluster's objects, alone.
	Resting string `json:"resting,omitempty"`
	// Problem says what it cannot put right, and why. ProblemSince is when that began.
	Problem      string    `json:"problem,omitempty"`
	ProblemSince time.Time `json:"problemSince,omitzero"`
	// Again is when the next pass is due, if that is before the slow timer.
	Again time.Time `json:"again,omitzero"`
	// Probed is when the conditions that have a repair of their own were last judged.
	Probed time.Time `json:"probed,omitzero"`
	// Repairs holds the recent repairs, by the change as a dry run prints it.
	Repairs   map[string]Repair `json:"repairs,omitempty"`
	Inventory Inventory         `json:"inventory"`
}

// Repair is the history of one change that the reconciler has made.
type Repair struct {
	Last time.Time `json:"last"`
	// Times counts the tries. Failures counts the latest in a row that did not help, and Cause says why not.
	Times    int    `json:"times"`
	Failures int    `json:"failures,omitempty"`
	Cause    string `json:"cause,omitempty"`
}

// Inventory is all that set-up makes on one node. The reconciler watches it.
type Inventory struct {
	// Files come back by themselves. Keys cannot be made again.
	Files []string `json:"files"`
	Keys  []string `json:"keys"`
	// Units are enabled.
	Units   []string          `json:"units"`
	Sysctls map[string]string `json:"sysctls"`
	Objects []ObjectName      `json:"objects"`
	// Labels are those of this Node.
	Labels map[string]string `json:"labels"`
	// Inputs are the host's files that set-up reads to plan the node.
	Inputs []string `json:"inputs"`
}

// ObjectName names an object of the cluster.
type ObjectName struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// GroupVersionResource returns the object's resource, as clients take it.
func (o ObjectName) GroupVersionResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: o.Group, Version: o.Version, Resource: o.Resource}
}

// String is as kubectl prints an object, with the namespace in front.
func (o ObjectName) String() string {
	name := o.GroupVersionResource().GroupResource().String() + "/" + o.Name
	if o.Namespace == "" {
		return name
	}
	return name + " in " + o.Namespace
}
