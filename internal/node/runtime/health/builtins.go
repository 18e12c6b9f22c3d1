package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	// ServingCertificate is the one that the cluster signs for a kubelet.
	ServingCertificate = "/var/lib/kubelet/pki/kubelet-server-current.pem"
	// firstMeasurement is how long metrics-server may take for it: it needs two rounds.
	firstMeasurement = 2 * time.Minute
	// stayedUp is how long it must have run for that wait to be granted, unless it is ready sooner.
	stayedUp = 4 * time.Second
)

// Builtin is how a built-in serves this node.
type Builtin struct {
	Name    builtin.Name
	Problem error
	// Pending says what is yet to come of one that has no problem.
	Pending string
}

// toProbe returns the built-ins that are on, and of which this node can tell.
func toProbe(m *machine.Machine, node *state.Node) (cluster builtin.Settings, states []Builtin, err error) {
	settings, err := state.ReadSettings(m)
	if err != nil || settings == nil || !m.Exists(component.KubeletKubeconfig) {
		return cluster, nil, err
	}
	for _, name := range settings.Here {
		if name != builtin.Storage || node.ControlPlane {
			states = append(states, Builtin{Name: name})
		}
	}
	return settings.Cluster, states, nil
}

// Builtins probes each built-in that is on, as far as this node can.
func Builtins(ctx context.Context, m *machine.Machine, node *state.Node) ([]Builtin, error) {
	cluster, states, err := toProbe(m, node)
	var group sync.WaitGroup
	for i := range states {
		b := &states[i]
		group.Go(func() {
			b.Problem = machine.Briefly(ctx, func(ctx context.Context) error { return b.probe(ctx, m, node, cluster) })
		})
	}
	group.Wait()
	return states, err
}

func (b *Builtin) probe(ctx context.Context, m *machine.Machine, node *state.Node, cluster builtin.Settings) error {
	switch b.Name {
	case builtin.DNS:
		return probeDNS(ctx, m, cluster)
	case builtin.Storage:
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
			var deployment appsv1.Deployment
			err := admin.Get(ctx, "/apis/apps/v1/namespaces/"+builtin.StorageName+"/deployments/"+builtin.StorageName, &deployment)
			if err == nil && deployment.Status.ReadyReplicas == 0 {
				return errors.New("its provisioner is not ready")
			}
			return err
		})
	case builtin.Metrics:
		return b.probeMetrics(ctx, m, node)
	}
	return Probe(ctx, m, builtin.AgentReady(b.Name))
}

func probeDNS(ctx context.Context, m *machine.Machine, cluster builtin.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	name, want := "kubernetes.default.svc."+cluster.Domain, cluster.ServiceRanges[0].Addr().Next()
	found, err := m.Resolve(ctx, cluster.DNSAddress(), name+".")
	if err == nil && !slices.Contains(found, want) {
		return fmt.Errorf("%s gives %v for %s, not %s", cluster.DNSAddress(), found, name, want)
	}
	return err
}

func (b *Builtin) probeMetrics(ctx context.Context, m *machine.Machine, node *state.Node) error {
	if cert, err := pki.LoadPair(m.Path(ServingCertificate), m.Path(ServingCertificate)); err != nil || m.Clock.Now().After(cert.NotAfter) {
		return errors.New("the kubelet has no serving certificate from the cluster, " +
			"so pods' logs cannot be read either; `kubectl get csr` shows its request")
	}
	if !node.ControlPlane {
		return nil
	}
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		unmeasured := admin.Get(ctx, builtin.MetricsAPI+"/nodes/"+node.Name, &metav1.PartialObjectMetadata{})
		if unmeasured == nil {
			return nil
		}
		var pods corev1.PodList
		if err := admin.Get(ctx,
			"/api/v1/namespaces/kube-system/pods?labelSelector="+builtin.PodLabel+"%3D"+builtin.MetricsName,
			&pods); err != nil {
			return err
		}
		var age time.Duration
		ready := false
		for _, pod := range pods.Items {
			if all := pod.Status.ContainerStatuses; len(all) > 0 && all[0].State.Running != nil {
				age = max(age, m.Clock.Now().Sub(all[0].State.Running.StartedAt.Time))
				ready = ready || all[0].Ready
			}
		}
		// After a start of the kubelet, the API server or its own, it has nothing to show for a while.
		restarted := func(s State) bool {
			return (s.Name == component.Kubelet || s.Name == component.APIServer) && s.Up && s.Age < firstMeasurement
		}
		if age < stayedUp && !ready || age > firstMeasurement && !slices.ContainsFunc(Look(ctx, m, node), restarted) {
			return unmeasured
		}
		b.Pending = "measuring for the first time"
		return nil
	})
}

// exitReason returns why a built-in's container on this node has exited, if it has and does not run again.
func exitReason(ctx context.Context, m *machine.Machine, node *state.Node, name string) (string, bool) {
	containers, _ := cri.Of(node).On(m).SystemContainers(ctx)
	s := State{Server: state.Server{Name: name}, Form: Pod}
	if _ = s.lookAtPod(m, node, containers); !s.Exited {
		return "", false
	}
	cause, _ := s.Cause(ctx, m)
	return cause, true
}

// Explain returns a built-in's problem with what its pods on this node said last, and where to read more.
func (b Builtin) Explain(ctx context.Context, m *machine.Machine, node *state.Node) string {
	namespace, names := b.Name.Workloads()
	text := b.Problem.Error()
	for _, name := range names {
		if cause, exited := exitReason(ctx, m, node, name); exited {
			text += "; " + name + " has exited: " + cause
		}
	}
	return fmt.Sprintf("%s; see `kubectl -n %s describe pods -l '%s in (%s)'`", text, namespace, builtin.PodLabel, strings.Join(names, ","))
}

// AwaitBuiltins waits until each built-in serves this node. Those that need a pod network or Services
// are left out where another CNI is to bring them, which may be waiting for set-up to end.
func AwaitBuiltins(ctx context.Context, m *machine.Machine, node *state.Node, limit time.Duration) error {
	other, err := podnet.Other(m)
	if _, proxied := node.Server(component.Proxy); err != nil || other != "" || node.NoBridge || !proxied && node.Mode != kubeenv.Kubeadm {
		return err
	}
	settings, states, err := toProbe(m, node)
	// On a drained node, the pods that serve the whole cluster may have nowhere to run.
	if registered, err := Registered(ctx, m, node.Name); err == nil && takesNoPods(registered) {
		states = slices.DeleteFunc(states, func(b Builtin) bool { return b.Name == builtin.Storage || b.Name == builtin.Metrics })
	}
	// One at a time, the network first, so that each is progress and the first at fault is the one named.
	slices.SortStableFunc(states, func(a, b Builtin) int { return cmp.Compare(rankOf(a.Name), rankOf(b.Name)) })
	for _, b := range states {
		err := Await(ctx, m, node, limit, func(ctx context.Context) error {
			b.Problem = b.probe(ctx, m, node, settings)
			return b.Problem
		})
		if err != nil && b.Problem != nil && errors.Is(err, b.Problem) {
			return fmt.Errorf("the built-in %s does not work after %s: %s", b.Name, limit, b.Explain(ctx, m, node))
		} else if err != nil {
			return err
		}
	}
	return err
}

// takesNoPods reports whether the operator has cordoned or tainted the node. Kubernetes' own taints pass by themselves.
func takesNoPods(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
}

func rankOf(name builtin.Name) int {
	if name.NeedsBridge() {
		return 0
	}
	return 1
}
