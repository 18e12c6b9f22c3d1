package condition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

const (
	// firstMeasurement is how long metrics-server may take for it: it needs two rounds.
	firstMeasurement = 2 * time.Minute
	// stayedUp is how long it must have run to be given that time, unless it is ready sooner.
	stayedUp = 4 * time.Second
)

// errMeasuring is no failure.
var errMeasuring = errors.New("measuring for the first time")

// builtins returns the cluster's settings, and the built-ins that are on and that this node can run.
func (s *Subject) builtins() (state.Settings, error) {
	settings, err := state.ReadSettings(s.Machine)
	if err != nil || settings == nil || !s.Exists(component.KubeletKubeconfig) {
		return state.Settings{}, err
	}
	// A worker may not read the provisioner's objects.
	settings.Here = slices.DeleteFunc(settings.Here, func(n builtin.Name) bool { return n == builtin.Storage && s.Profile.Worker })
	return *settings, nil
}

func (s *Subject) runs(name builtin.Name) bool {
	settings, _ := s.builtins()
	return slices.Contains(settings.Here, name)
}

func probeBuiltins(ctx context.Context, s *Subject) Finding {
	settings, err := s.builtins()
	if err != nil {
		return failure(err.Error(), configure)
	}
	// The network comes first, since the others need it.
	names := slices.Concat(
		slices.DeleteFunc(slices.Clone(settings.Here), func(n builtin.Name) bool { return !n.Row().NeedsBridge }),
		slices.DeleteFunc(slices.Clone(settings.Here), func(n builtin.Name) bool { return n.Row().NeedsBridge }))
	if s.verdict == Ready {
		return s.nextBuiltin(ctx, names, settings.Cluster)
	}
	parts := machine.SideBySide(names, func(name builtin.Name) Part {
		part := Part{Name: string(name), Form: "built-in"}
		if err := s.tryBuiltin(ctx, name.Row(), settings.Cluster); errors.Is(err, errMeasuring) {
			part.Pending = err.Error()
		} else if err != nil {
			part.Problem, part.Remedy = s.explainBuiltin(ctx, name.Row(), err)
		}
		return part
	})
	f := ofParts(parts, s.builtinsOn(names))
	if f.Level == Fail {
		f.Detail = "the built-in " + strings.Replace(f.Detail, ":", " does not work:", 1)
	}
	return f
}

// nextBuiltin is a cheaper probe for set-up's wait: it stops at the first that fails, and asks none again that has worked.
func (s *Subject) nextBuiltin(ctx context.Context, names []builtin.Name, cluster builtin.Settings) Finding {
	// Another CNI, which may also bring the Services, may be waiting for set-up to end.
	if !s.bridged() || !s.runsProxy() && !s.Profile.ByKubeadm {
		return Finding{}
	}
	for _, name := range names {
		if s.served[name] {
			continue
		}
		if name.Row().OnePerCluster {
			// On a drained node, the pods that serve the whole cluster may have nowhere to run.
			if node, err := s.registered(); err == nil && takesNoPods(node) {
				continue
			}
		}
		// The short wait for pod traffic must not be spent on the old agent. Only a control plane changes the settings.
		if name == builtin.Network && s.Profile.ControlPlane && s.agentIsStale(ctx) {
			return failure("the network agent on this node still has its earlier settings",
				"see `kubectl -n kube-system describe daemonset "+builtin.AgentName+"`")
		}
		if err := s.tryBuiltin(ctx, name.Row(), cluster); err != nil && !errors.Is(err, errMeasuring) {
			return failure(fmt.Sprintf("the built-in %s does not work: %v", name, err), "see `hyperkube node status`")
		}
		s.served[name] = true
	}
	return Finding{}
}

// takesNoPods reports whether the operator has cordoned or tainted the node. Kubernetes' own taints pass by themselves.
func takesNoPods(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
}

// builtinsOn also says what the release offers and the cluster does not use, since an upgrade turns nothing on.
func (s *Subject) builtinsOn(here []builtin.Name) Finding {
	if s.Plan == nil {
		return passed("%s", builtin.Join(here))
	}
	cluster := s.Plan.Cluster
	detail := builtin.Join(cluster.Builtins)
	if off := slices.DeleteFunc(builtin.Offered(s.Slot.Release.Components), cluster.Has); len(off) > 0 {
		detail += "; KUBE_BUILTINS could also turn on " + builtin.Join(off)
	}
	if !slices.Contains(here, builtin.Policy) {
		if detail += "; hyperkube enforces no NetworkPolicy on this node"; cluster.Has(builtin.Policy) {
			return warning(detail, "install a release that has the CNI plugins and leave the network to it, or bring a CNI that enforces policies")
		}
	}
	return passed("%s", detail)
}

// explainBuiltin says that the built-in has no pod on this node, or why that has exited, where that is the cause.
func (s *Subject) explainBuiltin(ctx context.Context, row builtin.Row, err error) (problem, remedy string) {
	describe := fmt.Sprintf("see `kubectl -n %s describe pods -l %s=%s`", row.Namespace, builtin.PodLabel, row.Workload)
	switch pod := health.SystemPod(ctx, s.Machine, s.Node, row.Workload); {
	case pod.Exited:
		reason, _ := pod.Cause(ctx, s.Machine)
		return row.Workload + " has exited: " + reason, health.Remedy(reason, "correct what that names") + "; " + describe
	case pod.Instance == "" && !row.OnePerCluster:
		err = fmt.Errorf("no pod of %s runs on this node", row.Workload)
	}
	return err.Error(), describe + "; if there is no such pod, " + configure + " on a control plane and here"
}

func (s *Subject) tryBuiltin(ctx context.Context, row builtin.Row, cluster builtin.Settings) error {
	switch {
	case row.Name == builtin.DNS:
		return s.resolveAPI(ctx, cluster)
	case row.Name == builtin.Metrics && s.Profile.ControlPlane:
		return s.readMetrics(ctx)
	case row.ReadyURL != "" || row.Workload == "" || s.Profile.Worker:
		return machine.Briefly(ctx, func(ctx context.Context) error { return health.Probe(ctx, s.Machine, row.ReadyURL) })
	}
	return s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		if row.OnePerCluster {
			if found, err := admin.Deployments(row.Namespace).Get(ctx, row.Workload, metav1.GetOptions{}); err != nil || found.Status.ReadyReplicas > 0 {
				return err
			}
		} else if found, err := admin.DaemonSets(row.Namespace).Get(ctx, row.Workload, metav1.GetOptions{}); err != nil || found.Status.NumberReady > 0 {
			return err
		}
		return errors.New("no pod of " + row.Workload + " is ready")
	})
}

func (s *Subject) resolveAPI(ctx context.Context, cluster builtin.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	name, want := "kubernetes.default.svc."+cluster.Domain, cluster.ServiceRanges[0].Addr().Next()
	found, err := s.Resolve(ctx, cluster.DNSAddress(), name+".")
	if err == nil && !slices.Contains(found, want) {
		return fmt.Errorf("%s gives %v for %s, not %s", cluster.DNSAddress(), found, name, want)
	}
	return err
}

func (s *Subject) readMetrics(ctx context.Context) error {
	return s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		_, unmeasured := admin.Raw(ctx, builtin.MetricsAPI+"/nodes/"+s.Node.Name)
		if unmeasured == nil {
			return nil
		}
		pods, err := admin.Pods(metav1.NamespaceSystem).All(ctx, metav1.ListOptions{LabelSelector: builtin.PodLabel + "=" + builtin.MetricsName})
		if err != nil {
			return err
		}
		var age time.Duration
		ready := false
		for _, pod := range pods {
			if all := pod.Status.ContainerStatuses; len(all) > 0 && all[0].State.Running != nil {
				age = max(age, s.Clock.Now().Sub(all[0].State.Running.StartedAt.Time))
				ready = ready || all[0].Ready
			}
		}
		// After a start of the kubelet, of the API server or of itself, it has nothing to show for a while.
		restarted := func(server health.State) bool {
			return (server.Name == component.Kubelet || server.Name == component.APIServer) && server.Up && server.Age < firstMeasurement
		}
		if age < stayedUp && !ready || age > firstMeasurement && !slices.ContainsFunc(s.servers(), restarted) {
			return unmeasured
		}
		return errMeasuring
	})
}
