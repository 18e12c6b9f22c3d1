package installed

import (
	"fmt"
	"reflect"

	"hyperpack/internal/model/releaseinfo"
)

// SameKubernetes reports whether two releases of one platform run the same servers in the same way.
func SameKubernetes(a, b *releaseinfo.Release) bool {
	inputs := func(r *releaseinfo.Release) []any {
		platform := r.Platforms[0]
		return []any{
			r.Tag, r.Registry, r.Components, r.Table, r.Args, r.LogFiles, r.Programs, r.KubeEnv, r.NodeFiles,
			platform.BinarySHA256, platform.Images, platform.Runtime,
		}
	}
	return reflect.DeepEqual(inputs(a), inputs(b))
}

// OnlyProductDiffers reports whether a node can go from one release to the other while its servers run on.
// Two builds with no product are upgraded in full, with a snapshot to go back to.
func OnlyProductDiffers(a, b *releaseinfo.Release) bool {
	return (b.Product != nil || len(b.Charts) > 0) && SameKubernetes(a, b)
}

// Names returns what messages call two releases. Two builds with one name get their IDs too.
func Names(a, b *Slot) (string, string) {
	if a.Release.Name() != b.Release.Name() || a.ID == b.ID {
		return a.Release.Name(), b.Release.Name()
	}
	return a.BuildName(), b.BuildName()
}

// BuildName is the release's name with the start of its ID.
func (s *Slot) BuildName() string { return fmt.Sprintf("%s (build %.8s)", s.Release.Name(), s.ID) }

// CheckVersion refuses a release that has the name and the version of this slot's product, but other contents.
func (s *Slot) CheckVersion(release *releaseinfo.Release, id string) error {
	if own := s.Release.Product; own != nil && release.Product != nil && *own == *release.Product && s.ID != id {
		return fmt.Errorf("this node already has another build of %s; ask the vendor for one with a new product version", own)
	}
	return nil
}
