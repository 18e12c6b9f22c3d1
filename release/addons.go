package release

import (
	"encoding/json"
	"errors"
	"fmt"

	"hyperpack/internal/model/manifest"
)

// maxAddons leaves the rest of release.json, which holds the add-ons' text, 1 MiB of what its readers take.
const maxAddons = 15 << 20

// checkAddons refuses the add-ons that no node could install or apply.
func (b *build) checkAddons() error {
	if encoded, err := json.Marshal(b.spec.Addons); err != nil {
		return err
	} else if len(encoded) > maxAddons {
		return fmt.Errorf("addons: together they take %d bytes in release.json, and the limit is %d MiB; apply some with kubectl instead",
			len(encoded), maxAddons>>20)
	}
	var errs []error
	for _, addon := range b.spec.Addons {
		parsed, err := manifest.ParseAddon(addon.Name, addon.Manifest)
		if err != nil {
			return err
		}
		if err := parsed.CheckApplicable(b.spec.Minor().Number); err != nil {
			errs = append(errs, fmt.Errorf("add-on %s: %w", addon.Name, err))
		}
		for _, object := range parsed.Applied {
			if len(object.SecretValues()) > 0 {
				b.Progress.Notef("warning: add-on %s has the Secret %s, which anyone who gets this release's files can read, "+
					"and which every site shares; let each site put its own in /etc/kubernetes/addons.d", addon.Name, object.Name)
			}
		}
	}
	return errors.Join(errs...)
}
