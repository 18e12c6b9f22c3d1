package setup

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestKubeadmsCoreDNSGoesOnlyOnceTheBuiltinIsReady(t *testing.T) {
	const image, stock = "registry.test/coredns/coredns:v1.14.6", ".:53 {\n kubernetes corp.test in-addr.arpa {\n ttl 30\n }\n}\n"
	for corefile, wantMap := range map[string]string{stock: builtin.DNSName, stock + "corp.example:53 {\n}\n": builtin.KubeadmDNS} {
		n, release := newNode(t), treetest.Release(fakenode.Version)
		n.configure(plainMaster)
		n.check(state.UpdateNode(n.Machine, func(node *state.Node) { node.DNS = "an earlier release's" }))
		api, named := n.Cluster.API, metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: builtin.KubeadmDNS}
		old, config := &appsv1.Deployment{ObjectMeta: named}, &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"Corefile": corefile}}
		api.Put(old, config)

		release.Platforms[0].ExtraImages = []releaseinfo.Image{{Name: "coredns", ID: "sha256:dns", Tags: []string{image}}}
		n.Unpack(release)
		n.Images[image] = "sha256:dns"
		if n.configure(plainMaster); !api.Get(old) || !strings.Contains(n.Said(), "kubeadm's CoreDNS stays") {
			t.Fatalf("with no ready pod of ours, set-up said:\n%s", n.Said())
		}
		named.Name = builtin.DNSName
		set := &appsv1.DaemonSet{ObjectMeta: named}
		api.Get(set)
		if pod := set.Spec.Template.Spec; pod.Containers[0].Image != image || pod.Containers[0].Command != nil || pod.Volumes[0].ConfigMap.Name != wantMap {
			t.Errorf("the pod is %+v", pod)
		}
		set.Status.NumberReady = 1
		api.Put(set)
		if n.configure(plainMaster); api.Get(old) || api.Get(config) != (wantMap == builtin.KubeadmDNS) {
			t.Errorf("the cluster has %q", n.Cluster.Paths())
		}
		if n.configure(plainMaster); len(n.did) > 0 {
			t.Errorf("another run did %q", n.did)
		}
		// With its digest, an earlier release would not deploy CoreDNS again after a rollback.
		if node, _ := state.Read(n.Machine); node.DNS != "" {
			t.Errorf("the record still has %q", node.DNS)
		}
	}
}
