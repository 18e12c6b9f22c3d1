package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"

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
	minor, err := strconv.Atoi(strings.TrimPrefix(semver.MajorMinor(b.spec.Kubernetes), "v1."))
	errs := []error{err}
	for _, addon := range b.spec.Addons {
		parsed, err := manifest.ParseAddon(addon.Name, addon.Manifest)
		if err != nil {
			return err
		}
		if err := parsed.CheckApplicable(minor); err != nil {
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

// noteOtherCoreDNS warns of a CoreDNS that kubeadm may not know. kubeadm migrates the Corefile from
// the tag that a cluster runs, by a table that ends at its own.
func (b *build) noteOtherCoreDNS() {
	known := b.header.Kubeadm.CoreDNS
	for _, extra := range b.spec.ExtraImages {
		name := extra.Name
		if pin, pinned := b.lock.Image(extra.From, b.platforms[0].arch); name == "" && pinned {
			name = pin.Name
		}
		name, _, _ = strings.Cut(name, "@")
		if tag, ok := strings.CutPrefix(path.Base(name), "coredns:"); ok && tag != known {
			b.Progress.Notef("The release carries CoreDNS %s, and its kubeadm expects %s. With KUBE_MODE: kubeadm, `kubeadm upgrade` "+
				"refuses a cluster whose CoreDNS is newer than its own, or a version that it does not know.", tag, known)
		}
	}
}
