package encryption

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Rewrite has the API server store every Secret as it now would. It changes nothing that a client sees but the
// resource version, and skips what is already so. No request may fail for longer than limit.
func Rewrite(ctx context.Context, m *machine.Machine, admin *kube.Client, limit time.Duration) error {
	var secrets []metav1.ObjectMeta
	// List them all first, since a continue token soon expires.
	if err := m.Poll(ctx, limit, func(ctx context.Context) (err error) {
		secrets, _, err = admin.Secrets(metav1.NamespaceAll).AllMetadata(ctx, metav1.ListOptions{})
		return err
	}); err != nil {
		return fmt.Errorf("listing the Secrets: %w", err)
	}
	const reportEvery = 1000
	for i, secret := range secrets {
		if i > 0 && i%reportEvery == 0 {
			m.Notef("rewrote %d of %d Secrets", i, len(secrets))
		}
		if err := m.Poll(ctx, limit, func(ctx context.Context) error {
			return kube.IgnoreNotFound(admin.Secrets(secret.Namespace).Merge(ctx, secret.Name, "{}"))
		}); err != nil {
			return fmt.Errorf("rewriting the Secret %s/%s: %w; fix that, and run `hyperkube node configure`", secret.Namespace, secret.Name, err)
		}
	}
	return nil
}
