package setup

import (
	"context"
	"time"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// asAdmin repeats a request by the cluster's administrator until it succeeds.
func asAdmin(
	ctx context.Context, m *machine.Machine, node *state.Node, limit time.Duration,
	do func(context.Context, *kube.Client) error,
) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return health.Await(ctx, m, node, limit, func(context.Context) error {
			// Longer than a probe gets: on a slow machine, work that is broken off would never be finished.
			ctx, cancel := context.WithTimeout(ctx, min(limit, time.Minute))
			defer cancel()
			return do(ctx, admin)
		})
	})
}

// glanceAsAdmin makes requests once, and ignores a failure, since the API server may not have started.
func glanceAsAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) {
	_ = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return machine.Briefly(ctx, func(ctx context.Context) error { return do(ctx, admin) })
	})
}
