package setup

import (
	"context"
	"time"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// asAdmin repeats a request by the cluster's administrator until it succeeds.
func (w *want) asAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return w.await(ctx, m, func(context.Context) error {
			// Longer than a probe gets: on a slow machine, work that is broken off would never be finished.
			ctx, cancel := context.WithTimeout(ctx, min(w.Timeout, time.Minute))
			defer cancel()
			return do(ctx, admin)
		})
	})
}

// await repeats try until it succeeds, for as long as the node's servers make progress.
func (w *want) await(ctx context.Context, m *machine.Machine, try func(context.Context) error) error {
	return health.Await(ctx, m, w.Node, w.Timeout, try)
}

// waitUntil returns await as an action.
func (w *want) waitUntil(try func(context.Context, *machine.Machine) error) machine.Action {
	return machine.Step("", func(ctx context.Context, m *machine.Machine) error {
		return w.await(ctx, m, func(ctx context.Context) error { return try(ctx, m) })
	})
}

// adminAction is asAdmin as an action. The reconciler knows it by its type.
type adminAction struct{ machine.Action }

func (w *want) adminStep(text string, do func(context.Context, *kube.Client) error) machine.Action {
	return adminAction{machine.Step(text, func(ctx context.Context, m *machine.Machine) error { return w.asAdmin(ctx, m, do) })}
}

// patchNode returns the action that merges a patch into this Node, as the user of a kubeconfig.
func (w *want) patchNode(text, kubeconfig, patch string) machine.Action {
	return machine.Step(text, func(ctx context.Context, m *machine.Machine) error {
		return kube.As(m, kubeconfig, func(client *kube.Client) error {
			return w.await(ctx, m, func(ctx context.Context) error { return client.Nodes().Merge(ctx, w.Node.Name, patch) })
		})
	})
}

// glanceAsAdmin makes requests once, and ignores a failure, since the API server may not have started.
func glanceAsAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) {
	_ = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return machine.Briefly(ctx, func(ctx context.Context) error { return do(ctx, admin) })
	})
}
