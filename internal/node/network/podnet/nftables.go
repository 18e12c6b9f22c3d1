package podnet

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
)

// OtherFirewall returns a table of nftables' own, as "FAMILY NAME", that drops what it has no rule for and has none
// for pods; or "". No rule of ours can override it. Its rules are only searched for the bridge and the ranges.
func OtherFirewall(ctx context.Context, m *machine.Machine, podRanges []netip.Prefix) string {
	var listing struct {
		Nftables []struct {
			Chain struct{ Family, Table, Name, Hook, Policy string }
		}
	}
	if output, err := m.Run(ctx, "nft", "--json", "list", "chains"); err != nil || json.Unmarshal([]byte(output), &listing) != nil {
		return ""
	}
	for _, each := range listing.Nftables {
		c := each.Chain
		ofIptables := c.Family != "inet" && c.Table == "filter" && (c.Name == input.builtIn || c.Name == forward.builtIn)
		// firewalld's chains accept, but end in a rule that rejects.
		drops := (c.Hook == "input" || c.Hook == "forward") && (c.Policy == "drop" || c.Table == "firewalld")
		if ofIptables || !drops || !slices.Contains([]string{"inet", "ip", "ip6"}, c.Family) {
			continue
		}
		rules, err := m.Run(ctx, "nft", "list", "table", c.Family, c.Table)
		sees := func(p netip.Prefix) bool { return c.Family == "inet" || p.Addr().Is4() == (c.Family == "ip") }
		names := func(p netip.Prefix) bool { return strings.Contains(rules, p.String()) }
		if err == nil && slices.ContainsFunc(podRanges, sees) && !strings.Contains(rules, `"cni`) && !slices.ContainsFunc(podRanges, names) {
			return c.Family + " " + c.Table
		}
	}
	return ""
}
