package podnet

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
)

// likeUFW has the shape of ufw's rules, with a place for the user's.
const likeUFW = `-P INPUT DROP
-N before
-N local
-N user
-N after
-N skip
-A INPUT -j before
-A INPUT -j after
-A INPUT -j HYPERKUBE-INPUT
-N HYPERKUBE-INPUT
-A HYPERKUBE-INPUT -i cni0 -j ACCEPT
-A before -i lo -j ACCEPT
-A before -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A before -m conntrack --ctstate INVALID -j DROP
-A before -p icmp -m icmp --icmp-type 8 -j ACCEPT
-A before -p udp -m udp --sport 67 --dport 68 -j ACCEPT
-A before -j local
-A before -j user
-A local -m addrtype --dst-type LOCAL -j RETURN
-A local -j DROP
-A after -m addrtype --dst-type BROADCAST -j skip
-A after -m limit --limit 3/min -j LOG --log-prefix "[BLOCK -j ACCEPT] "
-A skip -j DROP
-A user -p tcp -m tcp --dport 22 -j ACCEPT
`

func closes(rules string) bool {
	return len(Firewall{{rules: strings.Split(rules, "\n")}}.Closed(false, []Port{{"tcp", 6443, ""}})) > 0
}

func TestWhichRulesCloseAPort(t *testing.T) {
	for rules, want := range map[string]bool{
		"":              false,
		"-P INPUT DROP": true,
		likeUFW:         true,
		likeUFW + "-A user -p udp -m udp --dport 6443 -j ACCEPT":                                  true,
		likeUFW + "-A user -p tcp -m tcp --dport 6443 -j ACCEPT":                                  false,
		likeUFW + "-A user -p tcp -m multiport --dports 80,6000:7000 -j ACCEPT":                   false,
		likeUFW + "-A user -s 192.0.2.0/24 -j ACCEPT":                                             false,
		likeUFW + "-A user -i eth1 -j ACCEPT":                                                     false,
		likeUFW + "-A user -s 127.0.0.0/8 -j ACCEPT":                                              true,
		likeUFW + "-A user -p tcp -m tcp ! --dport 6443 -j ACCEPT":                                true,
		likeUFW + "-A user -p tcp -m tcp --dport 6443 -j DROP\n-A user -j ACCEPT":                 true,
		likeUFW + `-A user -m comment --comment "-p udp" -m state --state NEW -j ACCEPT`:          false,
		"-P INPUT ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited":                  true,
		"-P INPUT ACCEPT\n-A INPUT ! -i lo -p tcp -j DROP":                                        true,
		"-P INPUT ACCEPT\n-A INPUT -s 198.51.100.7/32 -j DROP":                                    false,
		"-P INPUT DROP\n-N zone\n-A INPUT -g zone\n-A INPUT -j ACCEPT":                            true,
		"-P INPUT ACCEPT\n-N K\n-A INPUT -j K\n-A K ! -s 127.0.0.0/8 -d 127.0.0.0/8 -j DROP":      false,
		"-P INPUT ACCEPT\n-N K\n-A INPUT -j K\n-A K -m mark --mark 0x8000/0x8000 -j DROP\n-A K -": false,
	} {
		if closes(rules) != want {
			t.Errorf("want closed %t:\n%s", want, strings.TrimPrefix(rules, likeUFW))
		}
	}
}

func FuzzClosed(f *testing.F) {
	f.Add(likeUFW)
	f.Add("-N a\n-A INPUT -j a\n-A a -g a\n-A a \"")
	f.Fuzz(func(t *testing.T, rules string) {
		if closes(rules); closes("-A INPUT -j ACCEPT\n" + rules) {
			t.Error("a port is closed behind a rule that accepts everything")
		}
	})
}

func TestAnotherFirewallIsNamedUntilItKnowsOfPods(t *testing.T) {
	for _, c := range []struct{ family, table, chain, policy, rules, want string }{
		{"inet", "filter", "input", "drop", "tcp dport 22 accept", "inet filter"},
		{"inet", "firewalld", "filter_INPUT", "accept", "reject", "inet firewalld"},
		{"inet", "filter", "input", "drop", `iifname "cni0" accept`, ""},
		{"ip", "site", "input", "drop", "ip saddr 10.244.1.0/24 accept", ""},
		{"ip6", "site", "input", "drop", "", ""},
		{"ip", "filter", "INPUT", "drop", "", ""},
		{"inet", "filter", "input", "accept", "", ""},
	} {
		n := fakenode.New(t)
		n.Installed["nft"] = func(command machine.Command) (string, error) {
			if command.Args[1] != "--json" {
				return c.rules, nil
			}
			return fmt.Sprintf(`{"nftables": [{"metainfo": {}}, {"chain": {"family": %q, "table": %q, "name": %q, "hook": "input", "policy": %q}}]}`,
				c.family, c.table, c.chain, c.policy), nil
		}
		if got := OtherFirewall(t.Context(), n.Machine, bothFamilies[:1]); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
