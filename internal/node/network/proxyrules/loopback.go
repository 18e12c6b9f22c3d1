package proxyrules

import (
	"context"
	"strings"

	"hyperpack/internal/node/machine"
)

// freeLoopback empties kube-proxy's chain for masquerading if that has lost its first rule, which spares unmarked packets.
// Without it loopback is masqueraded too: no health check answers, and on a worker kube-proxy cannot reach the API to
// write its rules again.
func freeLoopback(ctx context.Context, m *machine.Machine) {
	const chain = "KUBE-POSTROUTING"
	for _, program := range []string{"iptables", "ip6tables"} {
		// It fails where there is no such chain.
		rules, _ := m.Run(ctx, program, "--wait", "--table=nat", "--list-rules", chain)
		if !strings.Contains(rules, "-j MASQUERADE") || strings.Contains(rules, "-j RETURN") {
			continue
		}
		m.Notef("%s's chain %s masquerades every packet; emptying it", program, chain)
		if _, err := m.Run(ctx, program, "--wait", "--table=nat", "--flush", chain); err != nil {
			m.Notef("warning: %v", err)
		}
	}
}
