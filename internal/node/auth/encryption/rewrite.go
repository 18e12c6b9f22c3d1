package encryption

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Rewrite has the API server store every Secret as it now would. It changes nothing that a client sees but the
// resource version, and skips what is already so. No request may fail for longer than limit.
func Rewrite(ctx context.Context, m *machine.Machine, admin *kube.Client, limit time.Duration) error {
	// All are listed first, since the place in a list does not keep for long.
	paths, err := listSecrets(ctx, m, admin, limit)
	if err != nil {
		return fmt.Errorf("listing the Secrets: %w", err)
	}
	const reportEvery = 1000
	for i, path := range paths {
		if i > 0 && i%reportEvery == 0 {
			m.Notef("rewrote %d of %d Secrets", i, len(paths))
		}
		if err := m.Poll(ctx, limit, func(ctx context.Context) error {
			if err := admin.Merge(ctx, path, "{}"); !kube.Refused(err, http.StatusNotFound) {
				return err
			}
			return nil
		}); err != nil {
			return fmt.Errorf("rewriting %s: %w; fix that, and run `hyperkube node configure`", path, err)
		}
	}
	return nil
}

func listSecrets(ctx context.Context, m *machine.Machine, admin *kube.Client, limit time.Duration) (paths []string, err error) {
	for next := ""; ; {
		var page metav1.PartialObjectMetadataList
		if err := m.Poll(ctx, limit, func(ctx context.Context) (err error) {
			// A page of large Secrets is more than the client reads.
			for _, size := range []int{100, 10, 1} {
				err = admin.Get(ctx, fmt.Sprintf("/api/v1/secrets?limit=%d&continue=%s", size, url.QueryEscape(next)), &page)
				if !errors.Is(err, io.ErrUnexpectedEOF) {
					break
				}
			}
			return err
		}); err != nil {
			return nil, err
		}
		for _, secret := range page.Items {
			paths = append(paths, "/api/v1/namespaces/"+secret.Namespace+"/secrets/"+secret.Name)
		}
		if next = page.Continue; next == "" {
			return paths, nil
		}
	}
}
