package site

import (
	"context"
	"errors"

	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/machine"
)

// Restore applies objects of the add-ons that were deleted, and then the site's files that change them.
func Restore(ctx context.Context, m *machine.Machine, node string, objects []manifest.Object) error {
	return withCluster(m, node, func(c cluster) error {
		site, err := c.layers(ctx)
		if err == nil {
			err = c.applyAddon(ctx, "apply", objects, site)
		}
		for i, l := range site {
			if len(sharedWith(objects, l)) > 0 {
				err = errors.Join(err, c.applyLayer(ctx, "apply", site, i))
			}
		}
		return err
	})
}
