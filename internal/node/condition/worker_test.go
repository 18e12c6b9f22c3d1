package condition

import (
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/testkit/runningnode"
)

func TestAWorkersWayToTheAPIIsJudged(t *testing.T) {
	n := runningnode.New(t, "")
	n.Record.ControlPlane = false
	n.Must(n.Record.Write(n.Machine))
	n.Systemctl("start", installtree.BalancerUnit)
	join := func(server, user string) {
		text, err := kube.Kubeconfig{Server: server, User: user}.Encode()
		n.Must(err)
		n.Write(component.ProxyKubeconfig, string(text))
	}
	join("https://192.0.2.11:6443", "kube-proxy")
	wantFinding(n, "API servers", "ok: only 192.0.2.11:6443")
	wantFinding(n, "kube-proxy's rights", "warn: by a token")

	join(balancer.URL, "system:node:node1")
	connect := n.Connect
	n.Connect = func(config *rest.Config) (*http.Client, error) {
		if strings.HasSuffix(config.Host, component.BalancerHealth) {
			return &http.Client{Transport: http.NewFileTransportFS(fstest.MapFS{})}, nil
		}
		return connect(config)
	}
	wantFinding(n, "API servers", "fail: hyperkube-balancer does not answer")
	n.Connect = connect
	wantFinding(n, "kube-proxy's rights", "ok: this node's own")
	dead := balancer.Server{Address: "a", Source: balancer.Listed, Problem: "silent"}
	for verdict, servers := range map[string]balancer.Servers{
		"fail: no API server is ready; a: silent":    {dead},
		"warn: a is not ready (silent), b is in use": {dead, {Address: "b", Source: balancer.Listed, Ready: true, Connections: 1}},
		"ok: a is not ready (silent), b is ready":    {dead, {Address: "b", Source: balancer.KubeEnv, Ready: true}},
	} {
		n.Cluster.Put("/servers", servers)
		wantFinding(n, "API servers", verdict)
	}
	n.Cluster.Put("/servers", balancer.Servers{dead})
	wantError(t, subjectOf(n).Judge(t.Context(), Status).Err(), "if the cluster has moved, set KUBERNETES_MASTER_NAME")
	const path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	n.Cluster.ErrorStatuses[path] = http.StatusForbidden
	wantFinding(n, "kube-proxy's rights", "fail: the API server refuses kube-proxy")
}
