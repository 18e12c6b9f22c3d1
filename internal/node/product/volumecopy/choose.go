package volumecopy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

// AsSaved returns each of a backup's volumes, for the place that it had.
func AsSaved(m *machine.Machine, source backup.Source, b *backup.Manifest) (all []*state.RestoringVolume) {
	for _, v := range b.Volumes {
		all = append(all, &state.RestoringVolume{
			Volume: v, Backup: source.File, Encrypted: len(source.Identities) > 0, Part: backup.PartName(v.Path), Began: m.Clock.Now().UTC(),
		})
	}
	return all
}

// ForClaims returns a backup's volumes for the places that their claims have now, in a cluster that runs on.
// With no claims named, it takes all that the cluster still has.
func ForClaims(ctx context.Context, m *machine.Machine, source backup.Source, b *backup.Manifest, claims []string) (chosen []*state.RestoringVolume, err error) {
	var saved []string
	for _, v := range b.Volumes {
		saved = append(saved, v.Claim)
	}
	if len(saved) == 0 {
		return nil, fmt.Errorf("%s holds no volumes; take another backup", source.File)
	}
	for _, claim := range claims {
		if !slices.Contains(saved, claim) {
			return nil, fmt.Errorf("%s has no volume of %q; name one of %s", source.File, claim, strings.Join(saved, ", "))
		}
	}
	var bound []volumes.Volume
	if err := (&nodes{m: m}).ask(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		bound, err = volumes.List(ctx, admin)
		return err
	}); err != nil {
		return nil, fmt.Errorf("listing the cluster's volumes: %w; see `hyperkube node status`", err)
	}
	for _, v := range AsSaved(m, source, b) {
		i := slices.IndexFunc(bound, func(now volumes.Volume) bool { return now.Claim == v.Claim && backup.IsVolumeFolder(now.Path) })
		switch named := slices.Contains(claims, v.Claim); {
		case len(claims) > 0 && !named:
		case i >= 0:
			v.Node, v.Path = bound[i].Node, bound[i].Path
			chosen = append(chosen, v)
		case named:
			return nil, fmt.Errorf("the claim %s has no volume of the built-in storage now; make it, and start its pod", v.Claim)
		default:
			m.Notef("warning: the claim %s has no volume now, so it is left out", v.Claim)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("the cluster has none of the claims in %s; make them, and start their pods", source.File)
	}
	return chosen, nil
}

// Add records these volumes, beside those of other claims that are still on their way.
func Add(m *machine.Machine, chosen []*state.RestoringVolume) error {
	earlier, err := state.RestoringVolumesFile.Read(m)
	if err != nil {
		return err
	}
	all := slices.Clone(chosen)
	for _, v := range earlier {
		if i := slices.IndexFunc(chosen, func(other *state.RestoringVolume) bool { return other.Claim == v.Claim }); i >= 0 {
			chosen[i].Pods = v.Pods
		} else {
			all = append(all, v)
		}
	}
	return Record(m, all)
}
