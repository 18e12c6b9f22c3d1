package monitor

import (
	"context"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/proxyrules"
	"hyperpack/internal/node/state"
)

// keepProxyRules restarts kube-proxy when another program has changed its rules, which it would not notice for an hour.
func keepProxyRules(ctx context.Context, m *machine.Machine) error {
	for {
		node, err := state.Read(m)
		if err != nil {
			return err
		}
		if proxy, _ := node.Server(component.Proxy); proxy.Ready != "" {
			return proxyrules.Run(ctx, m, proxy.Ready, func(ctx context.Context) error { return restartProxy(ctx, m) })
		}
		if m.Clock.Sleep(ctx, time.Minute) != nil {
			return nil //nolint:nilerr // It was told to stop.
		}
	}
}

// restartProxy leaves alone one that was stopped on purpose. It waits for the lock, since the damage is reported only once.
func restartProxy(ctx context.Context, m *machine.Machine) error {
	held, err := m.WaitForLock(ctx, machine.NodeLock)
	if err != nil {
		return err
	}
	defer held.Close()
	targets, err := nodeTargets(m)
	i := slices.IndexFunc(targets, func(t target) bool { return t.name == component.Proxy })
	if i < 0 {
		return err
	}
	if run, err := targets[i].instance(ctx); err != nil || run.id == "" {
		return err
	}
	return targets[i].restart(ctx)
}
