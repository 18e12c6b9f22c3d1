package condition

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
)

// probeRotation shows a rotation that is under way: the old keys work until it ends.
func probeRotation(ctx context.Context, s *Subject) (finding Finding) {
	if !s.Profile.OwnsPKI {
		return finding
	}
	// Other conditions say why the API server does not answer.
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		r, err := rotation.Read(ctx, admin)
		if !r.UnderWay() {
			return err
		}
		nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
		if err == nil {
			finding = warning(r.Names()+": "+r.Progress(nodes), "it goes on by itself; `hyperkube node rotate` follows it")
		}
		return err
	})
	return finding
}
