package podnet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netwatch"
)

const (
	// quietTime lets a pod's start or end finish before the look at it.
	quietTime = 2 * time.Second
	// legacyPeriod is for iptables' legacy back end, which has no events.
	legacyPeriod = time.Minute
)

// Watch calls changed when the bridge, a pod's interface or rules, our iptables rules or an uplink's MTU may need
// set-up. Pods that come and go do not count. It returns when the context ends, or when the kernel refuses it.
func Watch(ctx context.Context, m *machine.Machine, changed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, failures := make(chan struct{}, 1), make(chan error, 1)
	notice := func() {
		select {
		case events <- struct{}{}:
		default:
		}
	}
	go func() { failures <- netwatch.Links(ctx, func(string) bool { return true }, notice) }()
	// A kernel without nftables has only the legacy back end.
	go func() { _ = netwatch.Nftables(ctx, hasRulesForPods, notice) }()
	timer := time.NewTicker(legacyPeriod)
	defer timer.Stop()
	for last := symptoms(ctx, m); ; {
		select {
		case err := <-failures:
			return err
		case <-events:
			_ = m.Clock.Sleep(ctx, quietTime)
		case <-timer.C:
			if m.Text("/proc/net/ip_tables_names")+m.Text("/proc/net/ip6_tables_names") == "" {
				continue
			}
		}
		now := symptoms(ctx, m)
		if now != last {
			// A pod that is ending has lost its interface, and is still on record.
			_ = m.Clock.Sleep(ctx, quietTime/2)
			now = symptoms(ctx, m)
		}
		if now != last && ctx.Err() == nil {
			last = now
			changed()
		}
	}
}

func hasRulesForPods(table, chain string) bool {
	return (table == "filter" || table == "nat") && !strings.HasPrefix(chain, "KUBE-")
}

// symptoms returns a text that stays the same for as long as nothing is damaged or repaired.
func symptoms(ctx context.Context, m *machine.Machine) string {
	files, _ := ReadNodeFiles(m)
	ranges := files.Ranges()
	if len(ranges) == 0 {
		return ""
	}
	var lines []string
	if bridge, err := ReadBridge(ctx, m); err == nil {
		_, exists := bridge.links[Device]
		lines = append(lines, fmt.Sprint(exists, bridge.Repair(ranges, false)))
		for _, a := range bridge.Attachments {
			if damage := bridge.Damage(a, ranges); damage != "" {
				lines = append(lines, a.SandboxID+damage)
			}
		}
	}
	for _, t := range ReadFirewall(ctx, m) {
		for _, h := range hooks {
			before, _ := t.reachable(h)
			lines = append(lines, fmt.Sprint(slices.Contains(before, "-A "+h.jump()), t.in(h.ours)))
		}
	}
	for _, own := range m.Kernel.Addresses() {
		if own.IP.IsGlobalUnicast() && LeadsOut(own.Device) {
			lines = append(lines, fmt.Sprint(own.Device, own.MTU))
		}
	}
	return strings.Join(slices.Compact(lines), "\n")
}
