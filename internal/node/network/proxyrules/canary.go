package proxyrules

import (
	"context"
	"strings"
)

const (
	// canary is an empty chain that kube-proxy looks for every 30 s in iptables mode. If it is gone, all rules are written again.
	canary = "KUBE-PROXY-CANARY"
	// mostRules keeps a large cluster, whose rules change all the time, from costly full syncs.
	mostRules = 10000
)

// askForFullSync deletes the canary, which costs less than a restart and interrupts nothing.
func (r *reader) askForFullSync(ctx context.Context) {
	if r.count > mostRules {
		return
	}
	for _, save := range r.withCanary {
		// kube-proxy watches mangle, and then waits for the others to go too.
		for _, table := range []string{"filter", "nat", "mangle"} {
			// It fails if the chain is gone already.
			_, _ = r.m.Run(ctx, strings.TrimSuffix(save, "-save"), "--wait", "--table="+table, "--delete-chain", canary)
		}
	}
}
