package setup

import (
	"context"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
)

func observeProxyRights(_ context.Context, m *machine.Machine, _ *want) (own bool, _ error) {
	return join.ProxyIsOwn(m.Text(component.ProxyKubeconfig)), nil
}

// planProxyRights waits until a worker's kube-proxy may read the Services. It calls itself healthy before that.
func planProxyRights(w *want, own bool) ([]machine.Action, error) {
	if !own {
		return nil, nil
	}
	return []machine.Action{w.waitUntil(func(ctx context.Context, m *machine.Machine) error {
		if refusal := balancer.ProxyError(ctx, m); refusal != nil {
			return fmt.Errorf("%w; %s", refusal, balancer.ProxyRemedy)
		}
		return nil
	})}, nil
}
