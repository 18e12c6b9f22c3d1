package condition

import (
	"strings"
	"testing"

	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func TestTheHostsNetworkIsJudged(t *testing.T) {
	type node = *runningnode.Node
	rules := func(text string) func(node) {
		return func(n node) { n.Write(fakenode.FilterTable("iptables"), text) }
	}
	const podsLetIn = "-P INPUT DROP\n-N HYPERKUBE-INPUT\n-A INPUT -j HYPERKUBE-INPUT\n-A HYPERKUBE-INPUT -i cni0 -j ACCEPT\n"
	for _, each := range []struct {
		check, want string
		change      func(node)
	}{
		{"firewall", "fail: iptables drops incoming packets, so no pod reaches this node; the firewall closes 6443/tcp", rules("-P INPUT DROP\n")},
		{"firewall", "warn: the firewall closes 6443/tcp (the API server), 10250/tcp (the kubelet)", rules(podsLetIn)},
		{"firewall", "ok", rules(podsLetIn + "-A INPUT -s 192.0.2.0/24 -j ACCEPT\n")},
		{"ranges", "warn: the cluster's range 10.244.0.0/16 overlaps this machine's network 10.244.0.0/23 on eth1",
			func(n node) { n.AddAddress("eth1", "10.244.1.7/23") }},
		{"ranges", "ok", func(n node) { n.AddAddress("cni0", "10.244.0.1/24") }},
	} {
		n := runningnode.New(t, "")
		each.change(n)
		if got := found(t, n.Machine)[each.check]; !strings.HasPrefix(got, each.want) {
			t.Errorf("want %q, got %q", each.want, got)
		}
	}
}
