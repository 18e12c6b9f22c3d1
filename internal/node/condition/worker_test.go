package condition

import (
	"net/http"
	"strings"
	"testing"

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
	want := func(check, part string) {
		t.Helper()
		if got := found(t, n.Machine)[check]; !strings.HasPrefix(got, part) {
			t.Errorf("%s: want %q, got %q", check, part, got)
		}
	}
	join("https://192.0.2.11:6443", "kube-proxy")
	want("API servers", "ok: only 192.0.2.11:6443")
	want("kube-proxy's rights", "warn: by a token")

	join(balancer.URL, "system:node:node1")
	want("API servers", "fail: hyperkube-balancer does not answer")
	want("kube-proxy's rights", "ok: this node's own")
	dead := balancer.Server{Address: "a", Source: balancer.Listed, Problem: "silent"}
	for verdict, servers := range map[string]balancer.Servers{
		"fail: no API server is ready; a: silent":    {dead},
		"warn: a is not ready (silent), b is in use": {dead, {Address: "b", Source: balancer.Listed, Ready: true, Connections: 1}},
		"ok: a is not ready (silent), b is ready":    {dead, {Address: "b", Source: balancer.KubeEnv, Ready: true}},
	} {
		n.Cluster.Put("/servers", servers)
		want("API servers", verdict)
	}
	path, _, _ := strings.Cut(balancer.ListPath, "?")
	n.Cluster.Refusals[path] = http.StatusForbidden
	want("kube-proxy's rights", "fail: the API server refuses kube-proxy")
}
