package setup

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/network/balancer"
)

const slicesPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"

func newWorker(t *testing.T) (control, worker *testNode, env string) {
	control = newNode(t)
	control.configure(master)
	worker, env = control.worker(t, "node2", "192.0.2.12")
	return control, worker, env
}

func (n *testNode) kubeconfig(path string) kube.Kubeconfig {
	config, err := kube.DecodeKubeconfig([]byte(n.Text(path)))
	n.check(err)
	return config
}

func (n *testNode) wantAPIEndpoint(server string) {
	n.T.Helper()
	for _, path := range workerKubeconfigs {
		if got := n.kubeconfig(path).Server; got != server {
			n.T.Errorf("%s names %s, not %s", path, got, server)
		}
	}
	if runs := slices.Contains(n.Running(), installtree.BalancerUnit+" enabled=true active=true"); runs != (server == balancer.URL) {
		n.T.Errorf("with %s, there run %q", server, n.Running())
	}
}

func TestANewWorkerHasABalancerAndAnOldOneGetsItWithASecondServer(t *testing.T) {
	_, n, env := newWorker(t)
	n.configure(env)
	n.wantAPIEndpoint(balancer.URL)

	before := n.instances()
	n.configure(env + "KUBE_BALANCER: false\n")
	n.wantAPIEndpoint("https://192.0.2.11:6443")
	if restarted := n.restartedSince(before); !slices.Equal(restarted, []string{"kube-proxy", "kubelet"}) {
		t.Errorf("restarted %q", restarted)
	}
	if n.configure(env); n.Exists(builtin.APIEndpointFile) || n.pending() != "" {
		t.Error("a worker with no balancer and one server is not left so")
	}
	n.wantAPIEndpoint("https://192.0.2.11:6443")

	n.Cluster.Put(slicesPath+"/kubernetes", discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(6443))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.11"}}, {Addresses: []string{"192.0.2.13"}}},
	})
	if n.pending() == "" {
		t.Error("the reconciler would not notice the second server")
	}
	n.configure(env)
	n.wantAPIEndpoint(balancer.URL)

	before = n.instances()
	n.configure(strings.Replace(env, "192.0.2.11", "192.0.2.99", 1))
	if restarted := n.restartedSince(before); !slices.Equal(restarted, []string{component.Balancer, "kubelet"}) {
		t.Errorf("a new address restarted %q", restarted)
	}
}

func TestAWorkersProxyHasItsOwnCredentialWhichFollowsTheKubelets(t *testing.T) {
	control, n, env := newWorker(t)
	n.configure(env)
	first := n.kubeconfig(component.ProxyKubeconfig)
	if first.Token != "" || first.User != "system:node:node2" || len(first.Cert) == 0 {
		t.Fatalf("kube-proxy is %s", first.User)
	}
	control.Pass(300 * 24 * time.Hour)
	n.Pass(300 * 24 * time.Hour)
	control.MakePair("/system:node:node2", component.PKIDir+"/ca")
	renewed := control.Text("/system:node:node2.crt")
	n.Write(pki.KubeletCertificate, renewed+control.Text("/system:node:node2.key"))
	if pending := n.pending(); !strings.Contains(pending, "write "+component.ProxyKubeconfig) {
		t.Errorf("the reconciler sees %q", pending)
	}
	before := n.instances()
	n.configure(env)
	if string(n.kubeconfig(component.ProxyKubeconfig).Cert) != renewed || !slices.Contains(n.restartedSince(before), "kube-proxy") {
		t.Errorf("kube-proxy does not run on the new certificate, after %q", n.did)
	}
	n.wantNothingPending()

	n.Cluster.ErrorStatuses[slicesPath] = http.StatusForbidden
	if _, err := n.try(env); !strings.Contains(fmt.Sprint(err), "refuses kube-proxy") {
		t.Errorf("with a kube-proxy that can read nothing: %v", err)
	}
}

func TestAnOperatorsBalancerMayHaveAnotherPort(t *testing.T) {
	for _, each := range []struct{ lines, listens, reached string }{
		{"KUBERNETES_MASTER_NAME: api.example.test:443\nKUBE_APISERVER_PORT: 7443\n", "7443", "api.example.test:443"},
		{"KUBERNETES_MASTER_NAME: api.example.test:443\n", "443", "api.example.test:443"},
		{"KUBERNETES_MASTER_NAME: api.example.test\nKUBE_APISERVER_PORT: 7443\n", "7443", "api.example.test:6443"},
		{"KUBE_APISERVER_PORT: 7443\n", "7443", "192.0.2.11:7443"},
	} {
		n := newNode(t)
		n.configure(master + each.lines)
		manifest := n.Text(component.ManifestDir + "/kube-apiserver.yaml")
		if !strings.Contains(manifest, "--secure-port="+each.listens+"\n") || !strings.Contains(n.Text(rootsKubeconfig), "127.0.0.1:"+each.listens) {
			t.Errorf("%q: the server does not listen on %s", each.lines, each.listens)
		}
		if got := n.kubeconfig(component.AdminKubeconfig).Server; got != "https://"+each.reached {
			t.Errorf("%q: it is reached at %s", each.lines, got)
		}
	}
}
