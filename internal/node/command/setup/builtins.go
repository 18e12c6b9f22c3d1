package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
)

// builtinsPhase gives the cluster its settings and its built-ins, and removes those that are off.
// It writes only what differs from what it wrote last, so an operator's edit lasts until then.
func builtinsPhase() phase { return newPhase("built-ins", observeBuiltins, planBuiltins) }

func clusterObjects(s builtin.Settings) []builtin.Object {
	return slices.Concat(builtin.SettingsObjects(s), builtin.Objects(s))
}

func wantedObjects(w *want) []builtin.Object { return clusterObjects(w.Plan.Cluster) }

// everyObject also holds those of the built-ins that are off.
func everyObject(w *want) []builtin.Object {
	all := w.Plan.Cluster
	all.Builtins = builtin.All()
	return clusterObjects(all)
}

type builtinsSeen struct {
	// digests has, by path, that of each object that the cluster has. It is "" for an object of the operator's.
	digests       map[string]string
	keepsCorefile bool
}

func observeBuiltins(ctx context.Context, m *machine.Machine, w *want) (seen builtinsSeen, err error) {
	if seen.digests = map[string]string{}; !render.MakesCluster(w.Env) {
		return seen, nil
	}
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
		for _, object := range everyObject(w) {
			if _, done := seen.digests[object.Path]; done {
				continue
			}
			if found, err := admin.FindObject(ctx, object.Body); err != nil {
				return err
			} else if found != nil {
				seen.digests[object.Path] = found.Annotations[builtin.DigestAnnotation]
			}
		}
		if w.Plan.Cluster.DNSImage != "" {
			seen.keepsCorefile, err = hasEditedCorefile(ctx, admin)
		}
		return err
	})
	return seen, err
}

func planBuiltins(w *want, seen builtinsSeen) (actions []machine.Action, err error) {
	if !render.MakesCluster(w.Env) {
		return nil, nil
	}
	settings, digests := w.Plan.Cluster, seen.digests
	settings.KeepsCorefile = seen.keepsCorefile
	wanted := clusterObjects(settings)
	apply := changeObjects{node: w.Node, limit: w.Timeout}
	for _, object := range wanted {
		if digest, exists := digests[object.Path]; !exists || digest != object.Digest && !object.Once {
			apply.apply = append(apply.apply, object)
		}
	}
	// Backwards, so that a workload goes before its rights do.
	for _, object := range slices.Backward(everyObject(w)) {
		if digests[object.Path] != "" &&
			!slices.ContainsFunc(wanted, func(other builtin.Object) bool { return other.Path == object.Path }) {
			apply.remove = append(apply.remove, object)
		}
	}
	if len(apply.apply)+len(apply.remove) == 0 {
		return nil, nil
	}
	apply.builtins = w.Plan.Cluster.Builtins
	return []machine.Action{apply}, nil
}

type changeObjects struct {
	builtins []builtin.Name
	apply    []builtin.Object
	remove   []builtin.Object
	node     *state.Node
	limit    time.Duration
}

func (a changeObjects) String() string {
	return "give the cluster its settings, and the built-ins " + builtin.Join(a.builtins)
}

// conflictGrace is how long an invalid object is tried again. While another run creates the same
// Service, its address counts as taken.
const conflictGrace = 30 * time.Second

func (a changeObjects) Do(ctx context.Context, m *machine.Machine) error {
	for _, object := range a.apply {
		start := m.Clock.Now()
		err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) error {
			err := admin.ApplyObject(ctx, object.Body)
			if apierrors.IsInvalid(err) && m.Clock.Now().Sub(start) >= conflictGrace {
				return machine.Permanent(fmt.Errorf("%w; delete what is in its way, or take that built-in out of KUBE_BUILTINS", err))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("applying the %s: %w", kube.Describe(object.Body), err)
		}
	}
	for _, object := range a.remove {
		if err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) error {
			return admin.RemoveObject(ctx, object.Body)
		}); err != nil {
			return fmt.Errorf("deleting the %s: %w", kube.Describe(object.Body), err)
		}
	}
	return nil
}

type labelsSeen struct {
	labels   map[string]string
	otherCNI string
}

// labelNodePhase labels the Node with its role, and with the built-ins that it can run, which brings their pods.
func labelNodePhase() phase { return newPhase("offer", observeOffers, planOffers) }

func observeOffers(ctx context.Context, m *machine.Machine, w *want) (seen labelsSeen, err error) {
	seen.labels = nodeLabels(ctx, m, w)
	seen.otherCNI, err = podnet.Other(m)
	return seen, err
}

func planOffers(w *want, seen labelsSeen) (actions []machine.Action, err error) {
	if _, has := seen.labels[kube.ControlPlaneLabel]; !has && w.Profile.OwnsClusterObjects {
		// A kubelet may not give itself a role.
		actions = append(actions, labelNode{pki.SuperAdminKubeconfig, kube.ControlPlaneLabel, "", w.Node, w.Timeout})
	}
	for _, name := range builtin.All() {
		// With none on, the node has no image for them.
		can := (len(w.Plan.Cluster.Builtins) > 0 || w.Plan.Cluster.Has(name)) && slices.Contains(w.canRun(seen.otherCNI), name)
		if (seen.labels[name.NodeLabel()] == "true") != can {
			actions = append(actions, labelNode{component.KubeletKubeconfig, name.NodeLabel(), fmt.Sprint(can), w.Node, w.Timeout})
		}
	}
	return actions, nil
}

// servicePhase succeeds when a pod here would find what the built-ins promise.
func servicePhase() phase { return awaitPhase("service", condition.Ready) }
