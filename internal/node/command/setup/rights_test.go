package setup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

const (
	sharedToken = systemNamespace + "/secrets/hyperkube-kube-proxy"
	bindings    = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/"
	plainMaster = master + "KUBE_BUILTINS: none\n"
)

func (n *testNode) has(path string) bool { return slices.Contains(n.Cluster.Paths(), path) }

func TestAnUpgradeTakesAwayWhatEarlierReleasesGave(t *testing.T) {
	n := newNode(t)
	n.configure(plainMaster)
	old := []string{
		sharedToken, systemNamespace + "/serviceaccounts/kube-proxy", bindings + "hyperkube:node-proxier", bindings + "hyperkube:approve-new-nodes",
		bindings + "hyperkube-approver", "/apis/apps/v1/namespaces/kube-system/deployments/hyperkube-approver",
	}
	for _, path := range old {
		if n.has(path) {
			t.Errorf("a new cluster has %s", path)
		}
		n.Cluster.Put(path, struct{}{})
	}
	ban := rbacv1.ClusterRoleBinding{Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: join.Group(false)}}}
	ban.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: join.DenyPolicy("gone").Name}
	n.Cluster.Put(bindings+"hyperkube:removed-gone", ban)
	n.Cluster.API.Put(join.DenyPolicy("gone"))
	// Earlier releases keep no such record.
	n.Delete(state.AppliedFile.Path)
	n.configure(plainMaster)
	if left := slices.DeleteFunc(old, func(path string) bool { return !n.has(path) }); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
	if n.Cluster.Get(bindings+"hyperkube:removed-gone", &ban); len(ban.Subjects) != 1 || !strings.HasSuffix(ban.Subjects[0].Name, ":control-plane") {
		t.Errorf("the ban may be lifted by %v", ban.Subjects)
	}
	if n.configure(plainMaster); len(n.did) > 0 {
		t.Errorf("another run did %q", n.did)
	}
}

func TestTheSharedTokenStaysWhileANodeMayUseIt(t *testing.T) {
	control := newNode(t)
	control.configure(plainMaster)
	now := control.Clock.Now()
	ready := func(since time.Duration) []corev1.NodeCondition {
		return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-since))}}
	}
	const day = 24 * time.Hour
	for name, each := range map[string]struct {
		unusedFor  time.Duration
		conditions []corev1.NodeCondition
		labels     map[string]string
		stays      bool
	}{
		"in use":                        {0, ready(day), nil, true},
		"a worker is down":              {9 * day, nil, nil, true},
		"a worker has just come back":   {9 * day, ready(time.Minute), nil, true},
		"the workers do without it":     {9 * day, ready(day), nil, false},
		"the workers have been changed": {0, nil, map[string]string{serving.Label: "v2"}, false},
	} {
		control.Cluster.Put(sharedToken, corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{"kubernetes.io/legacy-token-last-used": now.Add(-each.unusedFor).Format(time.DateOnly)},
		}})
		control.Cluster.Put("/api/v1/nodes/old", corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: each.labels}, Status: corev1.NodeStatus{Conditions: each.conditions},
		})
		control.Delete(state.AppliedFile.Path)
		if control.configure(plainMaster); control.has(sharedToken) != each.stays {
			t.Errorf("%s: it stays: %t", name, !each.stays)
		}
	}
}

func TestAWorkerGivesUpTheSharedToken(t *testing.T) {
	_, n, env := newWorker(t)
	n.configure(env)
	own := n.kubeconfig(component.ProxyKubeconfig)
	shared, err := kube.Kubeconfig{Server: own.Server, CA: own.CA, User: "kube-proxy", Token: "shared"}.Encode()
	n.check(err)
	n.Write(component.ProxyKubeconfig, string(shared))
	n.configure(env)
	if got := n.kubeconfig(component.ProxyKubeconfig); got.Token != "" || got.User != "system:node:node2" || len(got.Key) == 0 {
		t.Errorf("kube-proxy is %s, with the token %q", got.User, got.Token)
	}
}

func TestKubeletsAreVerifiedUnlessTheOperatorHasOtherCertificates(t *testing.T) {
	for lines, want := range map[string]bool{
		"": true, "KUBELET_ARGS: --rotate-server-certificates=false": false, "KUBELET_ARGS: --tls-cert-file=/srv/kubelet.crt": false,
	} {
		n := newNode(t)
		n.configure(plainMaster + "EXTRA_SANS: api.example.test\n" + lines)
		var node corev1.Node
		n.Cluster.Get("/api/v1/nodes/node1", &node)
		verifies := strings.Contains(n.Text(manifestOf(component.APIServer)), "--kubelet-certificate-authority="+component.CAFile)
		if verifies != want || (node.Labels[serving.Label] != "") != want || !strings.Contains(node.Annotations[approver.NamesAnnotation], "api.example.test") {
			t.Errorf("%q: it verifies: %t; the Node has %v and %v", lines, verifies, node.Labels, node.Annotations)
		}
	}
	n := newNode(t)
	n.Crashes[fakenode.Approver] = "broken"
	if _, err := n.try(plainMaster); !strings.Contains(fmt.Sprint(err), "no serving certificate for 192.0.2.11") {
		t.Errorf("with no certificate: %v", err)
	}
}

func TestAProxysPasswordIsInNoPod(t *testing.T) {
	n := newNode(t)
	n.configure(plainMaster + "HTTPS_PROXY: http://me:hunter2@proxy.test:3128")
	for _, name := range []string{component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy} {
		text := n.Text(manifestOf(name))
		mounted := strings.Contains(text, "mountPath: "+render.ProxyFile+"\n") || strings.Contains(text, "mountPath: "+component.PKIDir+"\n")
		if strings.Contains(text, "hunter2") || !strings.Contains(text, "value: "+render.ProxyFile) || !mounted {
			t.Errorf("%s:\n%s", name, text)
		}
	}
	before := n.instances()
	n.configure(plainMaster + "HTTPS_PROXY: http://me:changed@proxy.test:3128")
	if restarted := n.restartedSince(before); !slices.Contains(restarted, component.APIServer) || slices.Contains(restarted, component.Etcd) ||
		!strings.Contains(n.Text(render.ProxyFile), "\nHTTPS_PROXY=http://me:changed@proxy.test:3128\n") {
		t.Errorf("a new password restarted %q, and the file is:\n%s", restarted, n.Text(render.ProxyFile))
	}
	if n.configure(plainMaster); n.Exists(render.ProxyFile) {
		t.Error("the password outlives the proxy")
	}
}
