package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/state"
)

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

// planValues refuses, before any change, values that the charts cannot run with.
func planValues(w *want, seen valuesState) ([]machine.Action, error) {
	switch {
	case len(w.Values) > 0 && !w.Node.ControlPlane:
		return nil, errors.New("--values is for a control-plane node, and this is a worker; leave the flag out")
	case len(w.Values) > 0 && seen.noCluster && seen.refusal == nil:
		var files []string
		for _, chart := range w.Values.Charts() {
			files = append(files, values.File(chart))
		}
		return []machine.Action{machine.Writing(func(_ context.Context, m *machine.Machine) error { return w.Values.Write(m) }, files...)}, nil
	}
	return nil, seen.refusal
}

// planChartsAnnotation shows on the Node which charts and images it has. The cluster's charts change once all have them.
func planChartsAnnotation(w *want, node metav1.ObjectMeta) ([]machine.Action, error) {
	wanted := charts.AnnotationFor(w.Slot.Release)
	if node.Annotations[charts.NodeAnnotation] == wanted {
		return nil, nil
	}
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, charts.NodeAnnotation, wanted)
	return []machine.Action{w.patchNode("annotate the Node with "+charts.NodeAnnotation, component.KubeletKubeconfig, patch)}, nil
}

type productSeen struct {
	request charts.Request
	due     bool
}

func observeProduct(ctx context.Context, m *machine.Machine, w *want) (productSeen, error) {
	request := charts.Request{Caller: charts.Operator, Slot: w.Slot, Values: w.Values, Timeout: w.Timeout}
	// Only the cgroup tells set-up's own units from an operator's script that systemd runs.
	switch cgroup := m.Text("/proc/self/cgroup"); {
	case w.Installer:
		request.Caller = charts.Installer
	case strings.Contains(cgroup, "/"+installtree.ConfigureUnit), strings.Contains(cgroup, "/"+installtree.NetworkUnit):
		request.Caller = charts.Boot
	case state.RestoringVolumesFile.Exists(m):
		// The product cannot work before its data is back, so it gets no verdict.
		request.Caller = charts.Boot
	}
	return productSeen{request, charts.Due(ctx, m, request)}, nil
}

// planProduct applies the charts and judges them. It comes last, so that a broken product holds up nothing else.
func planProduct(w *want, seen productSeen) ([]machine.Action, error) {
	// It also runs where no chart is due, to take back an interrupted change and to give the verdict.
	var text string
	if seen.due {
		text = "apply the charts of " + w.Slot.Release.Name()
	}
	return []machine.Action{machine.Step(text, func(ctx context.Context, m *machine.Machine) error { return charts.Apply(ctx, m, seen.request) })}, nil
}
