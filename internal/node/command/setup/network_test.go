package setup

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/testkit/fakenode"
)

func TestTheBridgeOutlivesABootAndGivesWayToAPodNetwork(t *testing.T) {
	n := newNode(t)
	rules := func() string { return n.Text(fakenode.FilterTable("iptables")) }
	n.Write(podnet.ConfigDir+"/00-a.conf", "")
	n.wantRefusal(master, "00-a.conf, which is empty")
	n.Delete(podnet.ConfigDir + "/00-a.conf")

	n.Write(podnet.ConfigDir+"/99-loopback.conf", `{"type":"loopback"}`)
	for range 2 {
		if line := n.configure(master); !strings.Contains(line, "is Ready") || !strings.Contains(rules(), "-d 10.244.0.0/16 -j ACCEPT") ||
			!strings.Contains(n.Text(podnet.File), `"subnet": "10.244.0.0/24"`) || !strings.Contains(n.Text(podnet.File), `"mtu": 1450`) {
			t.Errorf("%s\n%s%s", line, rules(), n.Text(podnet.File))
		}
		n.Reboot()
	}
	n.configure(master)
	n.Write(podnet.ConfigDir+"/10-calico.conflist", `{"name":"k8s","plugins":[{"type":"calico"}]}`)
	if line := n.configure(master); !strings.Contains(line, "another CNI") || n.Exists(podnet.File) || rules() != "" {
		t.Errorf("%s\n%s", line, rules())
	}
}

func TestTheBridgeFollowsTheBuiltins(t *testing.T) {
	n := newNode(t)
	routing, masquerading := fakenode.NetworkFile(machine.Routing), fakenode.NetworkFile(machine.Masquerading)
	for _, c := range []struct {
		env, mtu string
		agent    bool
	}{
		{"KUBE_BUILTINS: none", "1500", false},
		{"KUBE_BUILTINS: policy", "1500", true},
		{"KUBE_BUILTINS: network", "1450", true},
		{"KUBE_POD_NETWORK: routes", "1500", true},
		{"KUBE_BUILTINS: dns", "1500", false},
	} {
		n.Write(routing, "")
		n.Write(masquerading, "")
		n.configure(master + c.env)
		text := n.Text(podnet.File)
		if !strings.Contains(text, `"mtu": `+c.mtu) || strings.Contains(text, "ipMasq") == c.agent ||
			n.Exists(routing) != c.agent || !n.Exists(masquerading) {
			t.Errorf("%s: the agent's routes are left: %t\n%s", c.env, n.Exists(routing), text)
		}
	}
}

func TestOnlyARangeThatHoldsTheNodesIsOpened(t *testing.T) {
	ranges := func(a, b string) []netip.Prefix {
		return []netip.Prefix{netip.MustParsePrefix(a), netip.MustParsePrefix(b)}
	}
	got := forwarded(ranges("10.50.1.0/24", "fd00:0:0:1::/64"), ranges("10.244.0.0/16", "fd00::/56"))
	if fmt.Sprint(got) != "[10.50.1.0/24 fd00::/56]" {
		t.Error(got)
	}
}
