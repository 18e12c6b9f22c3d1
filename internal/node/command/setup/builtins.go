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
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
)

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

// planBuiltins gives the cluster its settings and its built-ins, and removes those that are off.
// It writes only what differs from what it wrote last, so an operator's edit lasts until then.
func planBuiltins(w *want, seen builtinsSeen) (actions []machine.Action, err error) {
	if !render.MakesCluster(w.Env) {
		return nil, nil
	}
	settings, digests := w.Plan.Cluster, seen.digests
	settings.KeepsCorefile = seen.keepsCorefile
	wanted := clusterObjects(settings)
	var apply, remove []builtin.Object
	for _, object := range wanted {
		if digest, exists := digests[object.Path]; !exists || digest != object.Digest && !object.Once {
			apply = append(apply, object)
		}
	}
	// Backwards, so that a workload goes before its rights do.
	for _, object := range slices.Backward(everyObject(w)) {
		if digests[object.Path] != "" &&
			!slices.ContainsFunc(wanted, func(other builtin.Object) bool { return other.Path == object.Path }) {
			remove = append(remove, object)
		}
	}
	if len(apply)+len(remove) == 0 {
		return nil, nil
	}
	text := "give the cluster its settings, and the built-ins " + builtin.Join(w.Plan.Cluster.Builtins)
	step := machine.Step(text, func(ctx context.Context, m *machine.Machine) error { return w.applyObjects(ctx, m, apply, remove) })
	return []machine.Action{changeObjects{step}}, nil
}

// changeObjects is known to the reconciler by its type.
type changeObjects struct{ machine.Action }

// conflictGrace is how long an invalid object is tried again. While another run creates the same
// Service, its address counts as taken.
const conflictGrace = 30 * time.Second

func (w *want) applyObjects(ctx context.Context, m *machine.Machine, apply, remove []builtin.Object) error {
	for _, object := range apply {
		start := m.Clock.Now()
		err := w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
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
	for _, object := range remove {
		if err := w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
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

func observeOffers(ctx context.Context, m *machine.Machine, w *want) (seen labelsSeen, err error) {
	node, _ := observeNode(ctx, m, w)
	seen.labels = node.Labels
	seen.otherCNI, err = podnet.Other(m)
	return seen, err
}

// planOffers labels the Node with its role, and with the built-ins that it can run, which brings their pods.
func planOffers(w *want, seen labelsSeen) (actions []machine.Action, err error) {
	if _, has := seen.labels[kube.ControlPlaneLabel]; !has && w.Profile.OwnsClusterObjects {
		// A kubelet may not give itself a role.
		actions = append(actions, w.labelNode(pki.SuperAdminKubeconfig, kube.ControlPlaneLabel, ""))
	}
	for _, name := range builtin.All() {
		// With none on, the node has no image for them.
		can := (len(w.Plan.Cluster.Builtins) > 0 || w.Plan.Cluster.Has(name)) && slices.Contains(w.canRun(seen.otherCNI), name)
		if (seen.labels[name.NodeLabel()] == "true") != can {
			actions = append(actions, w.labelNode(component.KubeletKubeconfig, name.NodeLabel(), fmt.Sprint(can)))
		}
	}
	return actions, nil
}
