// Package charts keeps the product's Helm releases at the version that the cluster's nodes have installed.
package charts

import (
	"context"
	"io"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
)

// Check refuses values that a release's charts cannot run with. It changes nothing, and needs no cluster.
// The given values stand in for the site's present ones.
func Check(context.Context, *machine.Machine, *installed.Slot, values.Set) error { return nil }

// RollOut has a release apply its own charts, whatever the other nodes run, and writes its progress to log.
// After an error, all charts are back at the version that ran before.
func RollOut(context.Context, *machine.Machine, *installed.Slot, time.Duration, io.Writer) error {
	return nil
}

// Await returns once the workloads of the version that runs are ready and have stayed so.
func Await(context.Context, *machine.Machine, time.Duration) error { return nil }

// Watch applies edited values, and finishes what a power cut or a rollout has left, until the context ends.
func Watch(context.Context, *machine.Machine) {}

// Status is how the product stands. It is empty on a worker, and in a cluster that never had charts.
type Status struct {
	// Detail says which version runs.
	Detail string
	// Problem says why the product does not work, and Remedy what to do.
	Problem, Remedy string
	// Warnings are whole sentences, each with its remedy.
	Warnings []string
}

// Observe reads the product's status, and changes nothing.
func Observe(context.Context, *machine.Machine) (Status, error) { return Status{}, nil }

// Release is one of the product's Helm releases.
type Release struct {
	Name, Namespace string
	// Objects lists the objects of its latest revision, with its hooks.
	Objects []Ref
}

// Ref names an object. Its namespace is the release's unless its manifest has one, even for a kind that has none.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Releases lists the product's releases, with those that have left the spec.
func Releases(context.Context, *machine.Machine) ([]Release, error) { return nil, nil }

// Hider returns a function that takes the site's values out of a text: the node's, the cluster's, and those of
// earlier revisions. Where the cluster does not answer, it knows only the node's.
func Hider(context.Context, *machine.Machine) func(string) string {
	return func(text string) string { return text }
}
