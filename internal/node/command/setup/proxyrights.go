package setup

import (
	"context"
	"fmt"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// proxyRightsPhase waits until a worker's kube-proxy may read the Services. It calls itself healthy before that.
func proxyRightsPhase() phase {
	return newPhase("proxy rights", func(_ context.Context, m *machine.Machine, _ *want) (bool, error) {
		return join.ProxyIsOwn(m.Text(component.ProxyKubeconfig)), nil
	}, func(w *want, own bool) ([]machine.Action, error) {
		if !own {
			return nil, nil
		}
		return []machine.Action{awaitProxyRights{w.Node, w.Timeout}}, nil
	})
}

type awaitProxyRights struct {
	node  *state.Node
	limit time.Duration
}

func (awaitProxyRights) String() string { return "" }

func (a awaitProxyRights) Do(ctx context.Context, m *machine.Machine) error {
	return health.Await(ctx, m, a.node, a.limit, func(ctx context.Context) error {
		if refusal := balancer.ProxyError(ctx, m); refusal != nil {
			return fmt.Errorf("%w; %s", refusal, balancer.ProxyRemedy)
		}
		return nil
	})
}
