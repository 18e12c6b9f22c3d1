package setup

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"hyperpack/internal/node/podnet"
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
			!strings.Contains(n.Text(podnet.File), `"subnet": "10.244.0.0/24"`) || !strings.Contains(n.Text(podnet.File), `"mtu": 1500`) {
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

func TestOnlyARangeThatHoldsTheNodesIsOpened(t *testing.T) {
	ranges := func(a, b string) []netip.Prefix {
		return []netip.Prefix{netip.MustParsePrefix(a), netip.MustParsePrefix(b)}
	}
	got := forwarded(ranges("10.50.1.0/24", "fd00:0:0:1::/64"), ranges("10.244.0.0/16", "fd00::/56"))
	if fmt.Sprint(got) != "[10.50.1.0/24 fd00::/56]" {
		t.Error(got)
	}
}
