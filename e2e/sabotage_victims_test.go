//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/node/state"
)

// victim is one thing that a node depends on. Its scripts run on a node, with args as $0, $1 and so on.
type victim struct {
	name string
	on   *testnode.Node
	args []string
	// harm removes or spoils it, and prints what isBack needs to know, which that gets as $BEFORE.
	harm string
	// isBack fails until it is as it should be. It is empty where only the traffic counts.
	isBack string
}

// lostKey is the one kind of victim that cannot come back by itself.
const lostKey = "key"

// superAdmin has rights that no deleted object can take away.
const superAdmin = "hyperkube kubectl --kubeconfig=/etc/kubernetes/super-admin.conf --request-timeout=10s "

// plannedVictims takes them from what set-up says that it makes, so the list grows with set-up.
func plannedVictims(t *testing.T, master, n *testnode.Node, random *rand.Rand) (victims []victim) {
	var made state.Inventory
	must(t, json.Unmarshal([]byte(n.Run("hyperkube", "node", "reconcile", "--inventory")), &made))
	add := func(kind string, on *testnode.Node, harm, isBack string, args ...string) {
		victims = append(victims, victim{kind + " " + args[0], on, args, harm, isBack})
	}
	for _, file := range slices.Concat(made.Files, made.Keys) {
		if slices.Contains(made.Keys, file) {
			add(lostKey, n, `rm "$0"`, `test -e "$0"`, file)
		} else if random.IntN(2) == 0 {
			add("removed file", n, `rm "$0"`, `test -e "$0"`, file)
		} else {
			// As a power cut leaves it. A file that a person has rewritten is theirs.
			add("emptied file", n, `test -s "$0"; : >"$0"`, `test -s "$0"`, file)
		}
	}
	for _, unit := range made.Units {
		add("unit", n, `systemctl disable "$0"`, `systemctl is-enabled "$0"`, unit)
	}
	for _, name := range slices.Sorted(maps.Keys(made.Sysctls)) {
		// Any other would be the host's too.
		if strings.HasPrefix(name, "net.") {
			add("sysctl", n, `sysctl --write "$0=$((! $1))"`, `test "$(sysctl --values "$0")" = "$1"`, name, made.Sysctls[name])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(made.Labels)) {
		change := []string{"-", "=spoiled --overwrite"}[random.IntN(2)]
		add("label", master, superAdmin+`label node "$2" "$0"`+change,
			superAdmin+`get nodes --selector="$0=$1" --output=name | grep -x "node/$2"`, key, made.Labels[key], n.Name)
	}
	for _, o := range made.Objects {
		const uid = superAdmin + `get "$1" --namespace="$2" --output=jsonpath={.metadata.uid}`
		add("object", master, uid+"; "+superAdmin+`delete "$1" --namespace="$2" --wait=false >&2`,
			`now=$(`+uid+`); test "$now" != "$BEFORE"`, o.String(), o.GroupVersionResource().GroupResource().String()+"/"+o.Name, o.Namespace)
	}
	return victims
}

// ownedTable can be changed only by the agent: the kernel refuses every other process.
const ownedTable = "hyperkube-guard"

// firewallVictims takes them from the kernel: each of the node's own nftables tables, sets and rules.
func firewallVictims(t *testing.T, n *testnode.Node) (victims []victim) {
	type named struct{ Family, Table, Chain, Name string }
	var listed struct {
		Nftables []struct {
			Table, Rule *named
			Set         *struct {
				named
				Elem []json.RawMessage
			}
		}
	}
	must(t, json.Unmarshal([]byte(n.Run("nft", "--json", "list", "ruleset")), &listed))
	// Handles, addresses and the order of chains may change meanwhile, so a rule goes by its place, and a set need only fill again.
	const rules = `nft --stateless --terse list table "$0" "$1" | sort`
	const same = `echo "$BEFORE" >/run/rules$$; ` + rules + ` | diff --ignore-all-space --ignore-blank-lines /run/rules$$ - >&2`
	places := map[named]int{}
	// Each pod's port has the same rules, so one port is taken.
	var port string
	isAnotherPort := func(chain string) bool { port = cmp.Or(port, chain); return chain != port }
	for _, each := range listed.Nftables {
		switch table, set, rule := each.Table, each.Set, each.Rule; {
		case rule != nil && strings.HasPrefix(rule.Chain, "port-") && isAnotherPort(rule.Chain):
		case table != nil && table.Name == ownedTable, set != nil && set.Table == ownedTable, rule != nil && rule.Table == ownedTable:
		case table != nil && strings.HasPrefix(table.Name, "hyperkube"):
			victims = append(victims, victim{"nft table " + table.Family + " " + table.Name, n, []string{table.Family, table.Name},
				rules + `; nft delete table "$0" "$1"`, same})
		case set != nil && strings.HasPrefix(set.Table, "hyperkube") && len(set.Elem) > 0:
			victims = append(victims, victim{"nft set " + set.Family + " " + set.Name, n, []string{set.Family, set.Table, set.Name},
				`nft flush set "$0" "$1" "$2"`, `nft list set "$0" "$1" "$2" | grep elements`})
		case rule != nil && strings.HasPrefix(rule.Table, "hyperkube"):
			places[*rule]++
			place := fmt.Sprint(places[*rule])
			victims = append(victims, victim{
				"nft rule " + rule.Family + " " + rule.Chain + " " + place, n, []string{rule.Family, rule.Table, rule.Chain, place},
				rules + `; nft delete rule "$0" "$1" "$2" handle "$(nft --handle list chain "$0" "$1" "$2" |
					sed -n '/^\t\t/s/.*# handle //p' | sed -n "$3p")"`,
				same,
			})
		}
	}
	return victims
}

// iptablesVictims has one rule of each shape. kube-proxy and portmap repeat theirs for each Service and pod, under names that change.
func iptablesVictims(n *testnode.Node) (victims []victim) {
	const shapes = `iptables-save --table="$0" | tee /run/rules$$ | sed -E 's/ -m comment --comment ("([^"\\]|\\.)*"|[^ ]+)//
		s/[0-9A-Za-z]{16,}/X/g; s/[0-9]+(\.[0-9]+){3}(:[0-9]+)?/IP/g; s/(ports?|probability) [0-9.]+/\1 N/g'`
	const count = shapes + ` | grep -cFx -- "$1"`
	for _, table := range []string{"filter", "nat"} {
		for _, shape := range state.Union(strings.Split(n.Run("sh", "-c", shapes+" | grep ^-A", table), "\n")) {
			v := victim{
				name: "iptables " + table + " " + shape, on: n, args: []string{table, shape},
				harm: count + `; line=$(` + shapes + ` | grep -nFx -- "$1" | tail -n 1 | cut -d: -f1)
					{ echo "*$0"; sed -n "${line}s/^-A/-D/p" /run/rules$$; echo COMMIT; } | iptables-restore --noflush`,
				isBack: `test "$(` + count + `)" -ge "$BEFORE"`,
			}
			if strings.Contains(shape, "CNI-") {
				v.isBack = ""
			}
			victims = append(victims, v)
		}
	}
	return victims
}

// linkVictims are the node's own devices, and the routes through them.
func linkVictims(n *testnode.Node) (victims []victim) {
	for device := range strings.FieldsSeq(n.Shell(`for kind in vxlan bridge; do ip -brief link show type $kind | cut -d' ' -f1; done`)) {
		const addresses = `ip -4 -oneline address show dev "$0" | awk '{print $4}'`
		victims = append(victims,
			victim{"link " + device, n, []string{device}, `ip link delete "$0"`, `ip link show dev "$0" up | grep .`},
			victim{"link down " + device, n, []string{device}, `ip link set "$0" down`, `ip link show dev "$0" up | grep .`},
			victim{"link MTU " + device, n, []string{device}, `cat /sys/class/net/$0/mtu; ip link set "$0" mtu 1300`, `grep -x "$BEFORE" /sys/class/net/$0/mtu`},
			victim{"link address " + device, n, []string{device}, addresses + `; ip -4 address flush dev "$0"`, `test "$(` + addresses + `)" = "$BEFORE"`},
		)
		for route := range strings.Lines(n.Run("ip", "-4", "route", "show", "dev", device)) {
			to := strings.Fields(route)[0]
			victims = append(victims, victim{"route " + to, n, []string{to, device}, `ip route delete "$0" dev "$1"`, `ip route show "$0" dev "$1" | grep .`})
		}
	}
	const tunnel, ports, veth = "hyperkube-vx", "ls /sys/class/net/cni0/brif | wc -l", `"$(ls /sys/class/net/cni0/brif | head -n 1)"`
	return append(victims,
		victim{"neighbours", n, []string{tunnel}, `ip neighbour flush dev "$0" nud permanent`, `ip neighbour show dev "$0" nud permanent | grep .`},
		victim{"forwarding database", n, []string{tunnel}, `bridge fdb flush dev "$0" self permanent`, `bridge fdb show dev "$0" | grep dst`},
		victim{"veth", n, nil, ports + "; ip link delete " + veth, `test "$(` + ports + `)" -ge "$BEFORE"`},
		victim{"veth off the bridge", n, nil, ports + "; ip link set " + veth + " nomaster", `test "$(` + ports + `)" -ge "$BEFORE"`},
	)
}
