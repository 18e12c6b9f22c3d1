package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	podUIDLabel = "io.kubernetes.pod.uid"
	// sandboxWait is how long the kubelet gets to replace the sandboxes. A later run confirms those that take longer.
	sandboxWait = 20 * time.Second
)

type podsSeen struct {
	record state.PodRestarts
	// ranges are those of the bridge's file. There are none where pods have another network.
	ranges []netip.Prefix
	bridge podnet.Bridge
	// listed says that the runtime answered. Then pods are its sandboxes, and damage says what is wrong with each running one, by its ID.
	listed bool
	pods   []machine.Pod
	damage map[string]string
	// moved says that the Node shows a new address. Then holders are the UIDs of the pods that are told the node's address.
	moved   bool
	holders []string
}

func observePods(ctx context.Context, m *machine.Machine, w *want) (seen podsSeen, err error) {
	if seen, err = readPods(ctx, m, cri.Of(w.Node)); err != nil {
		return seen, err
	}
	if address := w.Plan.Settings.NodeIP; seen.record.Address.IsValid() && seen.record.Address != address {
		// Without an answer, this waits for the next run.
		seen.moved = machine.Briefly(ctx, func(ctx context.Context) (err error) {
			seen.holders, err = addressHolders(ctx, m, w.Node.Name, address)
			return err
		}) == nil
	}
	return seen, nil
}

func readPods(ctx context.Context, m *machine.Machine, runtime cri.Runtime) (seen podsSeen, err error) {
	if seen.record, err = state.PodsFile.Read(m); err != nil {
		return seen, err
	}
	files, err := podnet.ReadNodeFiles(m)
	if err != nil {
		return seen, err
	}
	if seen.ranges = files.Ranges(); len(seen.ranges) > 0 {
		if seen.bridge, err = podnet.ReadBridge(ctx, m); err != nil {
			return seen, err
		}
	}
	// The runtime is asked last. It stops a sandbox before it removes its network, so a pod that is ending never looks damaged.
	seen.pods, err = machine.Ask(ctx, runtime.On(m).Pods)
	seen.listed, seen.damage = err == nil, map[string]string{}
	for _, a := range seen.bridge.Attachments {
		seen.damage[a.SandboxID] = seen.bridge.Damage(a, seen.ranges)
	}
	return seen, nil
}

// addressHolders fails until the Node has the address, since a new container gets it from there.
func addressHolders(ctx context.Context, m *machine.Machine, name string, address netip.Addr) (uids []string, err error) {
	err = kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
		node, err := client.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == address.String() }) {
			return errors.New("the Node does not have its new address yet")
		}
		pods, err := client.Pods(metav1.NamespaceAll).All(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		for _, pod := range pods {
			if holdsNodeAddress(&pod.Spec) {
				// A static pod's sandbox has the UID that its mirror's annotation gives.
				uids = append(uids, cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)))
			}
		}
		return err
	})
	return uids, err
}

// holdsNodeAddress reports whether a container has the node's address in its environment, which never changes while it runs.
func holdsNodeAddress(pod *corev1.PodSpec) bool {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
				field := strings.TrimSuffix(from.FieldRef.FieldPath, "s")
				if field == "status.hostIP" || field == "status.podIP" && pod.HostNetwork {
					return true
				}
			}
		}
	}
	return false
}

// unconfirmed returns the record's pods that are not known to work.
func (s podsSeen) unconfirmed() []string {
	return slices.DeleteFunc(slices.Clone(s.record.Unconfirmed), func(uid string) bool {
		return s.listed && slices.ContainsFunc(s.pods, func(pod machine.Pod) bool {
			damage, attached := s.damage[pod.ID]
			return pod.Labels[podUIDLabel] == uid && pod.Running && attached && damage == ""
		})
	})
}

// planPods repairs the bridge, and restarts the pods that have lost their network or hold the node's old address.
// A restart removes the pod's sandbox, which the kubelet replaces. The Pod and its volumes stay.
func planPods(w *want, seen podsSeen) (actions []machine.Action, err error) {
	// With plain routes, other nodes' probes need the bridge's address before there is a pod.
	actions = seen.bridge.Repair(seen.ranges, w.Plan.Cluster.Has(builtin.Network) && w.Plan.Cluster.PodNetwork == builtin.Routes)
	if !seen.listed {
		return actions, nil
	}
	restart := restartPods{runtime: cri.Of(w.Node), record: state.PodRestarts{Address: seen.record.Address, Unconfirmed: seen.unconfirmed()}}
	restart.record.Unconfirmed = slices.DeleteFunc(restart.record.Unconfirmed, func(uid string) bool {
		return !slices.ContainsFunc(seen.pods, func(pod machine.Pod) bool { return pod.Labels[podUIDLabel] == uid })
	})
	if seen.moved || !seen.record.Address.IsValid() {
		restart.record.Address = w.Plan.Settings.NodeIP
	}
	changed := restart.record.Address != seen.record.Address || len(restart.record.Unconfirmed) != len(seen.record.Unconfirmed)
	for _, pod := range seen.pods {
		uid, reason := pod.Labels[podUIDLabel], seen.damage[pod.ID]
		switch {
		case !pod.Running || uid == "":
			continue
		case reason != "" && slices.Contains(seen.record.Unconfirmed, uid):
			actions = append(actions, machine.Warning(fmt.Sprintf("the pod %[1]s/%[2]s was restarted, but %[3]s; "+
				"see the runtime's log, and then run `kubectl -n %[1]s delete pod %[2]s`", pod.Namespace, pod.Name, reason)))
			continue
		case reason != "":
			restart.record.Unconfirmed = append(restart.record.Unconfirmed, uid)
		case slices.Contains(seen.holders, uid):
			reason = "it was given the node's old address " + seen.record.Address.String()
		default:
			continue
		}
		restart.pods = append(restart.pods, pod)
		restart.lines = append(restart.lines, fmt.Sprintf("restart the pod %s/%s, since %s", pod.Namespace, pod.Name, reason))
	}
	if len(restart.pods) > 0 {
		return append(actions, restart), nil
	} else if changed {
		return append(actions, state.PodsFile.Set(restart.record)), nil
	}
	return actions, nil
}

type restartPods struct {
	runtime cri.Runtime
	pods    []machine.Pod
	lines   []string
	// record is as it should be once the sandboxes are gone.
	record state.PodRestarts
}

func (a restartPods) String() string { return strings.Join(a.lines, "\n") }

func (a restartPods) Do(ctx context.Context, m *machine.Machine) error {
	for _, line := range a.lines {
		m.Notef("%s", line)
	}
	// Record the restart only once it is done: a pod on record is not restarted again.
	if err := a.runtime.On(m).RemovePods(ctx, a.pods); err != nil {
		return err
	}
	if err := state.PodsFile.Write(m, a.record); err != nil {
		return err
	}
	_ = m.Poll(ctx, sandboxWait, func(ctx context.Context) error {
		seen, err := readPods(ctx, m, a.runtime)
		if err != nil {
			return err
		}
		a.record.Unconfirmed = seen.unconfirmed()
		if slices.ContainsFunc(a.pods, func(pod machine.Pod) bool { return slices.Contains(a.record.Unconfirmed, pod.Labels[podUIDLabel]) }) {
			return errors.New("a pod has no new sandbox yet")
		}
		return nil
	})
	return state.PodsFile.Write(m, a.record)
}
