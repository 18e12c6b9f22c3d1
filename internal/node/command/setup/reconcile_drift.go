package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	// longestRollout ends the rest for a rollout that was cut short, whose Lease stays.
	longestRollout = 2 * time.Hour
)

// drift is how a node differs from what set-up made of it.
type drift struct {
	*Setup
	inventory state.Inventory
	// outOfReach says why the cluster's phases cannot run. apiIsDown is one reason.
	outOfReach string
	apiIsDown  bool
	rollout    bool
	// node is this machine's, or nil if the API server did not give it.
	node *corev1.Node
	// controlPlanes holds the sorted names of all, on one of them.
	controlPlanes []string
	// lost holds the inventory's objects that do not exist, and lostAddons the add-ons' among them.
	lost       []state.ObjectName
	lostAddons []manifest.Object
	// deadTokens holds the pods whose ServiceAccount was deleted and made again.
	deadTokens []corev1.Pod

	changes []change
	// restarts says that the changes include a restart of the API server or etcd.
	restarts bool
}

// survey plans the node from the applied kube-env, and asks the cluster for what set-up made there.
func survey(ctx context.Context, m *machine.Machine) (*drift, error) {
	slot, err := installed.InUse(m)
	if err != nil {
		return nil, err
	}
	s, err := fromApplied(ctx, m, slot, repair)
	if err != nil {
		return nil, err
	}
	// A repair would start the kubelet on the new runtime, and leave every pod running on the old one.
	if s.want.movesRuntime() {
		return nil, errors.New("the move to another runtime is not finished; run `hyperkube node configure`")
	}
	s.want.Timeout = repairTimeout
	d := &drift{Setup: s}
	if d.inventory, err = hostInventory(m, s.want); err != nil {
		return nil, err
	}
	err = kube.As(m, d.kubeconfig(), func(client *kube.Client) error {
		ctx, cancel := context.WithTimeout(ctx, repairTimeout)
		defer cancel()
		return d.askCluster(ctx, client)
	})
	if err != nil {
		d.outOfReach, d.apiIsDown = "the cluster's objects are not checked: "+err.Error(), true
	}
	s.leaveShared = d.apiIsDown && s.want.Member != nil || len(d.controlPlanes) > 1 && len(d.lost) == len(d.lostAddons)
	return d, nil
}

func (d *drift) kubeconfig() string {
	if d.want.Profile.ControlPlane {
		return pki.AdminKubeconfig(d.machine)
	}
	return component.KubeletKubeconfig
}

func (d *drift) askCluster(ctx context.Context, client *kube.Client) error {
	w := d.want
	var node *corev1.Node
	if err := machine.Briefly(ctx, func(ctx context.Context) (err error) {
		node, err = client.Nodes().Find(ctx, w.Node.Name)
		return err
	}); err != nil {
		return err
	}
	if node == nil {
		d.outOfReach = "the Node was deleted; `systemctl restart kubelet` registers it again"
		return nil
	}
	d.node, d.inventory.Labels = node, ownLabels(w, node.Labels)
	if !w.Profile.ControlPlane {
		return nil
	}
	lease, err := client.Leases(metav1.NamespaceSystem).Find(ctx, charts.RolloutLease)
	if err != nil {
		return err
	}
	d.rollout = lease != nil && lease.Spec.AcquireTime != nil && w.Now.Sub(lease.Spec.AcquireTime.Time) < longestRollout
	if d.controlPlanes, _, err = client.Nodes().Names(ctx, metav1.ListOptions{LabelSelector: kube.ControlPlaneLabel}); err != nil {
		return err
	}
	d.controlPlanes = state.Union(d.controlPlanes, w.Node.Name)
	return d.findLostObjects(ctx, client)
}

func (d *drift) findLostObjects(ctx context.Context, admin *kube.Client) error {
	objects, err := inventoryObjects(ctx, d.machine, d.want, admin)
	if err != nil {
		return err
	}
	for _, object := range objects {
		d.inventory.Objects = append(d.inventory.Objects, object.ObjectName)
		found, err := admin.Metadata().Resource(object.GroupVersionResource()).Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			if d.lost = append(d.lost, object.ObjectName); object.addon != nil {
				d.lostAddons = append(d.lostAddons, *object.addon)
			}
		} else if err != nil && object.addon == nil {
			// An add-on's may be served by a pod that is down.
			return err
		} else if err == nil && object.Group == "" && object.Resource == "serviceaccounts" {
			if err := d.findDeadTokens(ctx, admin, found); err != nil {
				return err
			}
		}
	}
	return nil
}

// dryRun lists the changes that a repair would make.
func (d *drift) dryRun(ctx context.Context) error {
	rows := hostPhases()
	if d.outOfReach == "" {
		rows = append(rows, clusterPhases()...)
	}
	actions, err := d.dryRunRows(ctx, rows)
	if err != nil {
		return err
	}
	for _, object := range d.lost {
		d.changes = append(d.changes, change{text: "restore " + object.String()})
	}
	for _, pod := range d.deadTokens {
		// The text names no pod, so that it has one history.
		if text := "replace the pods that are older than the ServiceAccount " + pod.Namespace + "/" + pod.Spec.ServiceAccountName; !hasChange(d.changes, text) {
			d.changes = append(d.changes, change{text: text})
		}
	}
	var following []change
	for _, action := range actions {
		switch action := action.(type) {
		case own:
			d.restarts = d.restarts || slices.Contains(action.Restart, component.APIServer) || slices.Contains(action.Restart, component.Etcd)
		case rotation.Apply:
			// These keys are meant to be new.
		case machine.Writer:
			if i := slices.IndexFunc(action.Writes(), isSigningKey); i >= 0 && d.want.Profile.OwnsPKI {
				return fmt.Errorf("%s is gone or damaged, and a new one would cut off all who trust it; "+
					"put it back, or run `hyperkube node restore --keys FILE`", action.Writes()[i])
			}
		}
		_, optional := action.(optionalAction)
		for line := range strings.Lines(action.String()) {
			if c := (change{strings.TrimSpace(line), optional}); d.isConsequence(action) {
				following = append(following, c)
			} else {
				d.changes = append(d.changes, c)
			}
		}
	}
	// Many different repairs share these, so they have a history only when they come alone.
	if !slices.ContainsFunc(d.changes, func(c change) bool { return !c.optional }) {
		d.changes = append(d.changes, following...)
	}
	return nil
}

// isConsequence reports whether an action only keeps records, or serves another change.
func (d *drift) isConsequence(action machine.Action) bool {
	switch action := action.(type) {
	case own, disown, recordNode, removePods:
		return true
	case changeObjects, adminAction:
		return len(d.lost) > 0
	case machine.Systemctl:
		return action.Verb != "enable"
	}
	return false
}

// optionalAction only warns when it fails.
type optionalAction interface{ optional() }

// turn returns when this node may make its changes. Control planes get a minute each, so that they do not restart together.
func (d *drift) turn(now time.Time) time.Time {
	// A rotation gives turns of its own.
	if !d.restarts || len(d.controlPlanes) < 2 || d.want.rotates() {
		return now
	}
	round := time.Duration(len(d.controlPlanes)) * time.Minute
	start := now.Truncate(round).Add(time.Duration(slices.Index(d.controlPlanes, d.want.Node.Name)) * time.Minute)
	// The second half of the minute is for the servers to start.
	if now.Sub(start) > time.Minute/2 {
		start = start.Add(round)
	}
	return start
}

// restoreAddons applies only the lost objects, so that an operator's edit of the others stays.
func (d *drift) restoreAddons(ctx context.Context) error {
	if len(d.lostAddons) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, repairTimeout)
	defer cancel()
	return site.Restore(ctx, d.machine, d.want.Node.Name, d.lostAddons)
}
