package images

import (
	"context"
	"slices"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/state"
)

// Unusable is Missing without kubeadm's names for pause and etcd, if the runtime has another release's image under them.
// Releases share those names, so loading the next one ahead takes them over, and its image serves as well.
func (l *Loader) Unusable(ctx context.Context, release *releaseinfo.Release, archives []Archive) ([]string, error) {
	missing, err := l.Missing(ctx, archives)
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	// A damaged record excuses no name.
	record, _ := state.ImagesFile.Read(l.m)
	for _, name := range []string{release.Registry + "/pause:" + release.Kubeadm.Pause, release.Registry + "/etcd:" + release.Kubeadm.Etcd} {
		for _, loaded := range record.Loaded {
			if loaded.Name != fullName(name) || !slices.Contains(missing, name) {
				continue
			}
			other := releaseinfo.Image{Tags: []string{name}, ID: loaded.ID, Digest: loaded.Digest}
			if lacks, err := l.store.missing(ctx, []releaseinfo.Image{other}); err != nil {
				return nil, err
			} else if len(lacks) == 0 {
				missing = slices.DeleteFunc(missing, func(each string) bool { return each == name })
			}
		}
	}
	return missing, nil
}
