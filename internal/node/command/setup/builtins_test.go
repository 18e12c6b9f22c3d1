package setup

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

var firstComponents = []string{
	component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy, component.Kubelet,
	component.Kubectl, component.Kubeadm, component.Etcd,
}

// wantWorkloads requires that the cluster has just these DaemonSets and Deployments.
func (n *testNode) wantWorkloads(want string) {
	n.T.Helper()
	var got []string
	for _, path := range n.Cluster.Paths() {
		if _, name, found := strings.Cut(path[strings.LastIndex(path, "/"):], "hyperkube-"); found && strings.HasPrefix(path, "/apis/apps/") {
			got = append(got, name)
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		n.T.Errorf("the cluster runs %q, want %q", got, want)
	}
}

const everything = "dns metrics network storage"

func TestANewClusterHasAllThatItsReleaseHas(t *testing.T) {
	for env, want := range map[string]string{
		"": everything, "KUBE_BUILTINS: ALL": everything, "KUBE_BUILTINS: none": "", "KUBE_BUILTINS: [Policy, dns]": "dns network",
		"KUBE_BRIDGE: false": "dns metrics storage",
	} {
		n := newNode(t)
		n.configure(master + env)
		n.wantWorkloads(want)
	}
	newNode(t).wantRefusal(master+"KUBE_BUILTINS: dsn", `"dsn"`, "dns")
	newNode(t).wantRefusal(master+"KUBE_BUILTINS: all, dns", "stands alone")
}

func TestAnUpgradeTurnsNothingOnAndNothingOff(t *testing.T) {
	n, first := &testNode{Node: fakenode.New(t)}, treetest.Release("v1.37.1", firstComponents...)
	n.Unpack(first)
	n.wantRefusal(master+"KUBE_BUILTINS: dns", "lacks the built-ins dns", "add coredns")
	n.configure(master)
	n.asTheFirstReleaseLeftIt()
	n.Unpack(treetest.Release(fakenode.Version))
	n.configure(master)
	n.wantWorkloads("")
	n.configure(master + "KUBE_BUILTINS: all")
	n.configure(master)
	n.wantWorkloads(everything)

	n.Unpack(first)
	n.wantRefusal(master, "lacks the built-ins dns, network, policy, storage, metrics", "KUBE_BUILTINS: loadbalancer")
	n.wantRefusal(master+"KUBE_BUILTINS: all", "KUBE_BUILTINS: loadbalancer")
	n.configure(master + "KUBE_BUILTINS: none")
	n.wantWorkloads("")
}

func TestTheOperatorsObjectsAreNotTakenOut(t *testing.T) {
	const service, class = "/api/v1/namespaces/kube-system/services/kube-dns", "/apis/storage.k8s.io/v1/storageclasses/local-path"
	n := newNode(t)
	n.Cluster.Put(service, struct{ Spec string }{"mine"})
	n.Cluster.Put(class, struct{ Spec string }{"mine"})
	n.configure(master + "KUBE_BUILTINS: storage")
	for _, path := range []string{service, class} {
		var kept struct{ Spec, Kind string }
		if n.Cluster.Get(path, &kept); kept.Spec != "mine" || kept.Kind != "" {
			t.Errorf("%s is now %+v", path, kept)
		}
	}
}

func TestAWorkerReadsTheClustersSettings(t *testing.T) {
	const own = master + "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16\nCLUSTER_IP_RANGE: 10.50.0.0/16\nDNS_DOMAIN: corp.test\n"
	first := newNode(t)
	first.configure(own + "KUBE_BUILTINS: dns")
	second, env := first.worker(t, "node2", "192.0.2.12")
	second.configure(env + "DNS_DOMAIN: cluster.local")
	files := second.Text(component.KubeletConfigFile) + second.Text(component.ManifestDir+"/kube-proxy.yaml") + second.Said()
	for _, want := range []string{"clusterDomain: corp.test", "- 10.60.0.10", "--cluster-cidr=10.50.0.0/16", "the cluster's is corp.test, which counts"} {
		if !strings.Contains(files, want) {
			t.Errorf("no %q in:\n%s", want, files)
		}
	}
	second.wantNothingPending()

	first.configure(own + "KUBE_BUILTINS: dns, metrics")
	if second.pending() == "" {
		t.Error("the worker's monitor would not notice")
	}
	second.wantRestarts(env)
	second.wantNothingPending()

	// With its control plane down, it boots by what it last read.
	first.check(first.Units.Do(t.Context(), "stop", "kubelet.service"))
	first.Crashes[component.APIServer] = "down"
	s, err := second.prepare(env)
	second.check(err)
	if got := s.want.Plan.Settings.DNSDomain; got != "corp.test" || !second.Exists(state.SettingsFile.Path) {
		t.Error(got)
	}
}

func TestDNSForwardsOnlyToResolversThatAPodCanReach(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	for resolvers, want := range map[string]string{
		"nameserver 192.0.2.1\nnameserver 2001:db8::1": "forward . 192.0.2.1:53 [2001:db8::1]:53 {",
		"nameserver 127.0.0.1\nnameserver 10.96.0.10":  "only the cluster's names resolve",
	} {
		n.Write("/etc/resolv.conf", "nameserver 192.0.2.99")
		n.configure(master)
		n.Write("/etc/resolv.conf", resolvers)
		if n.pending() == "" {
			t.Error("the monitor would not notice")
		}
		if n.wantRestarts(master); !strings.Contains(n.Text(builtin.UpstreamFile), want) {
			t.Error(n.Text(builtin.UpstreamFile))
		}
	}
}

func TestABuiltinThatDoesNotWorkIsNotGreen(t *testing.T) {
	for workload, want := range map[string]string{"hyperkube-dns": "dns", builtin.AgentName: "network", builtin.MetricsName: "metrics"} {
		n := newNode(t)
		n.Crashes[workload] = "broken"
		if _, err := n.try(master); err == nil || !strings.Contains(err.Error(), "the built-in "+want+" does not work") {
			t.Errorf("%s: %v", workload, err)
		}
	}
}

func TestMetricsGetTimeToMeasureOnceTheirServerIsReadyOrHasStayedUp(t *testing.T) {
	n := newNode(t)
	n.configure(master + "KUBE_BUILTINS: metrics")
	n.Crashes[builtin.MetricsName] = "has no measurement"
	// The API server and the kubelet have run for an hour.
	n.Pass(time.Hour)
	units, err := n.ShowUnits(t.Context(), "kubelet.service")
	n.check(err)
	n.Write("/proc/uptime", "3600.0 0")
	n.Write(fmt.Sprintf("/proc/%d/stat", units["kubelet.service"].MainPID), "1 (kubelet) S"+strings.Repeat(" 0", 18)+" 1 0")
	for _, each := range []struct {
		age            time.Duration
		ready, pending bool
	}{{time.Second, false, false}, {time.Second, true, true}, {10 * time.Second, false, true}, {5 * time.Minute, true, false}} {
		running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(n.Clock.Now().Add(-each.age))}
		labelled := metav1.ObjectMeta{Namespace: "kube-system", Name: "metrics", Labels: map[string]string{builtin.PodLabel: builtin.MetricsName}}
		n.Cluster.API.Put(&corev1.Pod{ObjectMeta: labelled, Status: corev1.PodStatus{
			ContainerStatuses: []corev1.ContainerStatus{{Ready: each.ready, State: corev1.ContainerState{Running: running}}},
		}})
		findings, err := condition.Judge(t.Context(), n.Machine, condition.Status)
		n.check(err)
		i := slices.IndexFunc(findings, func(f condition.Finding) bool { return f.Check == "built-ins" })
		if got := findings[i].Parts[0]; (got.Pending != "") != each.pending || (got.Problem == "") != each.pending {
			t.Errorf("%+v: %+v", each, got)
		}
	}
}

func TestAnObjectThatTheClusterRefusesIsNamedAfterAGrace(t *testing.T) {
	const service = "/api/v1/namespaces/kube-system/services/kube-dns"
	n := newNode(t)
	objects := []builtin.Object{{Body: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-dns"}}}}
	n.configure(master + "KUBE_BUILTINS: none")
	n.Cluster.ErrorStatuses[service] = http.StatusUnprocessableEntity
	start := n.Clock.Now()
	w := &want{Request: Request{Timeout: time.Hour}}
	w.Node, _ = state.Read(n.Machine)
	err := w.applyObjects(t.Context(), n.Machine, objects, nil)
	if waited := n.Clock.Now().Sub(start); !machine.IsPermanent(err) || waited < conflictGrace || waited > 2*conflictGrace {
		t.Errorf("after %s: %v", waited, err)
	}
}

func TestADrainedNodeIsSetUpWithoutTheClustersOwnPods(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	var node corev1.Node
	n.Cluster.Get("/api/v1/nodes/node1", &node)
	node.Spec.Unschedulable = true
	n.Cluster.Put("/api/v1/nodes/node1", node)
	n.Crashes[builtin.MetricsName] = "evicted"
	n.configure(master)
}

func TestAHostWithNoCNIPluginsGetsTheReleases(t *testing.T) {
	n := newNode(t)
	n.Delete("/usr/lib/cni")
	n.configure(master)
	if got := n.Text("/usr/lib/cni/bridge"); got != "#!/bin/sh\nexec /usr/libexec/hyperkube/cni/bridge \"$@\"\n" || !podnet.UsesOwnPlugins(n.Machine) {
		t.Error(got)
	}
	for _, plugin := range podnet.Plugins {
		n.Write("/opt/cni/bin/"+plugin, "the host's")
	}
	if n.configure(master); podnet.UsesOwnPlugins(n.Machine) {
		t.Error("the host's own plugins were passed over")
	}
}
