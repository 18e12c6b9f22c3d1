package monitor

import (
	"context"
	"time"

	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/etcd/moved"
	"hyperpack/internal/node/etcd/upkeep"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/loadbalancer"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/state"
)

// loop is one of the monitor's jobs. `node status` shows it by its name.
type loop struct {
	Name string
	// RunIf selects the nodes that need the loop. Nil selects all.
	RunIf func(desired.Profile) bool
	// Run works until the context ends. If it returns before, it is started again.
	Run func(context.Context, *machine.Machine) error
}

func loops(policy Policy) []loop {
	return []loop{
		{Name: "watchdog", Run: func(ctx context.Context, m *machine.Machine) error { return newWatchdog(m, policy).run(ctx) }},
		{Name: "reconciler", Run: reconcile},
		{Name: "site's files", Run: neverFails(site.Watch)},
		{Name: "product", Run: neverFails(charts.Watch)},
		{Name: "approver", RunIf: func(p desired.Profile) bool { return p.ControlPlane }, Run: approve},
		{Name: "workers' renewals", RunIf: func(p desired.Profile) bool { return p.OwnsPKI }, Run: serveRenewals},
		{Name: "pods after a shutdown", RunIf: func(p desired.Profile) bool { return p.ControlPlane }, Run: neverFails(keepShutDownPods)},
		{Name: "kube-proxy's rights", RunIf: func(p desired.Profile) bool { return p.OwnsClusterObjects }, Run: neverFails(join.KeepProxiers)},
		{Name: "kube-proxy's rules", RunIf: func(p desired.Profile) bool { return !p.ByKubeadm }, Run: keepProxyRules},
		{Name: "load balancer", Run: neverFails(loadbalancer.Run)},
		{Name: "restored volumes", RunIf: ownsEtcd, Run: neverFails(volumecopy.Watch)},
		{Name: "rotation", RunIf: func(p desired.Profile) bool { return p.OwnsPKI && p.OwnsEtcd }, Run: leadRotations},
		{Name: "etcd members", RunIf: ownsEtcd, Run: followMembers},
		{Name: "etcd upkeep", RunIf: ownsEtcd, Run: upkeep.Run},
	}
}

func ownsEtcd(p desired.Profile) bool { return p.OwnsEtcd }

// neverFails adapts a loop that deals with its own errors.
func neverFails(run func(context.Context, *machine.Machine)) func(context.Context, *machine.Machine) error {
	return func(ctx context.Context, m *machine.Machine) error {
		run(ctx, m)
		return nil
	}
}

func approve(ctx context.Context, m *machine.Machine) error {
	node, err := state.Read(m)
	if err == nil {
		desired.Approver(node).Keep(ctx, m)
	}
	return err
}

// followMembers notes where the other members are, and tells them where this one is.
func followMembers(ctx context.Context, m *machine.Machine) error {
	const round = 15 * time.Second
	for ctx.Err() == nil {
		members.Remember(ctx, m)
		if waited, err := moved.Follow(ctx, m, moved.Broadcast, round); err != nil && ctx.Err() == nil {
			return err
		} else if !waited {
			_ = m.Clock.Sleep(ctx, round)
		}
	}
	return nil
}
