package cmdutil

import (
	"context"
	"time"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// AsAdmin calls do once as the cluster's administrator, with a limit of one minute.
// It reads the kubeconfig anew for each call, since a rotation replaces it.
func AsAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error { return do(ctx, admin) })
}
