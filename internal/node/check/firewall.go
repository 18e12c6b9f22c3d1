package check

import (
	"context"
	"strings"
)

func (m *Machine) iptables(ctx context.Context) Finding {
	mode := "iptables"
	if m.Plan != nil {
		mode = m.Plan.Settings.ProxyMode
		if proxy, _ := m.Plan.Server("kube-proxy"); proxy.Unit != "" && mode == "nftables" {
			if _, err := m.Run(ctx, "nft", "--version"); err != nil {
				return fail("kube-proxy runs as a unit in nftables mode, and nft does not run", "install nftables")
			}
		}
	}
	version, err := m.Run(ctx, "iptables", "--version")
	if err != nil {
		return fail("iptables does not run, and the bridge network and kube-proxy need it", "install iptables")
	}
	own, other := "nft", "legacy"
	if !strings.Contains(version, "nf_tables") {
		own, other = other, own
	}
	// With no table named, a dump makes none.
	if rules, _ := m.Run(ctx, "iptables-"+other+"-save"); strings.Contains(rules, "KUBE-") {
		return fail("the host uses the "+own+" back end, but there are Kubernetes rules in "+other, "choose one with `update-alternatives --config iptables`, then reboot")
	}
	return ok("the %s back end; kube-proxy's mode is %s", own, mode)
}
