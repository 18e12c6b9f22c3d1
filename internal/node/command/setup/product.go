package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// valuesPhase refuses, before any change, values that the charts cannot run with.
func valuesPhase() phase { return newPhase("values", observeValues, planValues) }

type valuesState struct {
	// noCluster says that this node has never reached one, so there are no older values to keep.
	noCluster bool
	refusal   error
}

func observeValues(ctx context.Context, m *machine.Machine, w *want) (seen valuesState, err error) {
	seen.noCluster = !m.Exists(pki.AdminKubeconfig(m))
	newCluster := seen.noCluster && w.Env.JoinToken == ""
	// A boot checks nothing: a bad edit of the values must not keep the node down.
	// The dry run that precedes every real run has checked already.
	if w.Node.ControlPlane && !w.waited() && (len(w.Values) > 0 || w.Staged || newCluster) {
		seen.refusal = charts.Check(ctx, m, w.Slot, w.Values, newCluster)
	}
	return seen, nil
}

func planValues(w *want, seen valuesState) ([]machine.Action, error) {
	switch {
	case len(w.Values) > 0 && !w.Node.ControlPlane:
		return nil, errors.New("--values is for a control-plane node, and this is a worker; leave the flag out")
	case len(w.Values) > 0 && seen.noCluster && seen.refusal == nil:
		return []machine.Action{writeValues{w.Values}}, nil
	}
	return nil, seen.refusal
}

type writeValues struct{ set values.Set }

func (a writeValues) String() string { return machine.Describe(a) }

func (a writeValues) Writes() (files []string) {
	for _, chart := range a.set.Charts() {
		files = append(files, values.File(chart))
	}
	return files
}

func (a writeValues) Do(_ context.Context, m *machine.Machine) error { return a.set.Write(m) }

// chartsAnnotationPhase shows on the Node which charts and images it has. The cluster's charts change once all have them.
func chartsAnnotationPhase() phase {
	return newPhase("charts annotation", func(ctx context.Context, m *machine.Machine, w *want) (annotation string, err error) {
		_ = machine.Briefly(ctx, func(ctx context.Context) error {
			node, err := health.Registered(ctx, m, w.Node.Name)
			if err == nil {
				annotation = node.Annotations[charts.NodeAnnotation]
			}
			return err
		})
		return annotation, nil
	}, func(w *want, annotation string) ([]machine.Action, error) {
		if wanted := charts.AnnotationFor(w.Slot.Release); annotation != wanted {
			return []machine.Action{annotateCharts{wanted, w.Node, w.Timeout}}, nil
		}
		return nil, nil
	})
}

type annotateCharts struct {
	value string
	node  *state.Node
	limit time.Duration
}

func (annotateCharts) String() string { return "annotate the Node with " + charts.NodeAnnotation }

func (a annotateCharts) Do(ctx context.Context, m *machine.Machine) error {
	return kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
		return health.Await(ctx, m, a.node, a.limit, func(ctx context.Context) error {
			return client.Nodes().Merge(ctx, a.node.Name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, charts.NodeAnnotation, a.value))
		})
	})
}

// productPhase applies the charts and judges them. It comes last, so that a broken product holds up nothing else.
func productPhase() phase {
	return newPhase("product", observeProduct, func(w *want, apply applyCharts) ([]machine.Action, error) {
		if !w.Node.ControlPlane {
			return nil, nil
		}
		return []machine.Action{apply}, nil
	})
}

func observeProduct(ctx context.Context, m *machine.Machine, w *want) (apply applyCharts, err error) {
	apply.request = charts.Request{Caller: charts.Operator, Slot: w.Slot, Values: w.Values, Timeout: w.Timeout}
	// Only the cgroup tells set-up's own units from an operator's script that systemd runs.
	switch cgroup := m.Text("/proc/self/cgroup"); {
	case w.Installer:
		apply.request.Caller = charts.Installer
	case strings.Contains(cgroup, "/"+installtree.ConfigureUnit), strings.Contains(cgroup, "/"+installtree.NetworkUnit):
		apply.request.Caller = charts.Boot
	}
	apply.due = w.Node.ControlPlane && charts.Due(ctx, m, apply.request)
	return apply, nil
}

// applyCharts also runs where no chart is due, to take back an interrupted change and to give the verdict.
type applyCharts struct {
	request charts.Request
	due     bool
}

func (a applyCharts) String() string {
	if !a.due {
		return ""
	}
	return "apply the charts of " + a.request.Slot.Release.Name()
}

func (a applyCharts) Do(ctx context.Context, m *machine.Machine) error {
	return charts.Apply(ctx, m, a.request)
}
