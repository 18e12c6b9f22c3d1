package release

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
)

// checkKeepsPlatforms stops --platform from costing a release the platforms that it leaves out.
func (b *build) checkKeepsPlatforms() error {
	if b.out.Previous == nil {
		return nil
	}
	for _, had := range b.out.Previous.Platforms {
		building := slices.ContainsFunc(b.platforms, func(p *platform) bool { return p.arch == had.Arch })
		if !building && slices.Contains(b.spec.Archs, had.Arch) {
			return fmt.Errorf("%s holds linux/%s, which --platform would remove; "+
				"build into another folder with -o, and merge the two with --prebuilt", b.options.OutDir, had.Arch)
		}
	}
	return nil
}

// previousTargets returns the previous release's targets that were not asked for and may still be
// current. Those that plainly are not are left out, so that no work is spent on them.
func (b *build) previousTargets(asked []target) []target {
	previous := b.out.Previous
	if previous == nil || previous.Version != b.header.Version {
		return nil
	}
	otherImages := previous.Tag != b.header.Tag || previous.Registry != b.header.Registry || !previous.Created.Equal(b.header.Created) ||
		slices.ContainsFunc(previous.Platforms, b.hadOtherPackages)
	return slices.DeleteFunc(allTargets(b.spec.KnownComponents()), func(t target) bool {
		return slices.ContainsFunc(asked, func(other target) bool { return other.name == t.name }) ||
			len(filesOf(previous.Files, t)) == 0 || b.missing(t) != "" ||
			(otherImages && (t.images.all || len(t.images.names) > 0))
	})
}

func (b *build) hadOtherPackages(had releaseinfo.Platform) bool {
	return len(had.Packages) > 0 && b.lock.Debian != nil && slices.Contains(b.spec.Archs, had.Arch) &&
		!slices.EqualFunc(had.Packages, b.lock.Debian.Packages[had.Arch], func(old releaseinfo.Package, locked debian.Package) bool {
			return old.SHA256 == locked.SHA256
		})
}

// keepCurrent returns the previous targets that came out as they were, and drops the rest as stale.
// bin always stays: it may be the very folder that --prebuilt names, and the only copy of a compile.
func (b *build) keepCurrent(previous []target) []target {
	return slices.DeleteFunc(previous, func(t target) bool {
		had := filesOf(b.out.Previous.Files, t)
		stale := t.name != binTarget &&
			slices.ContainsFunc(filesOf(b.out.Files(), t), func(file releaseinfo.File) bool {
				return !slices.Contains(had, file)
			})
		if stale {
			b.out.Drop(t.name)
		}
		return stale
	})
}

// noteDropped names the previous release's targets that this one lacks.
func (b *build) noteDropped(kept []target) {
	var dropped []string
	for _, t := range allTargets(b.spec.KnownComponents()) {
		had := b.out.Previous != nil && len(filesOf(b.out.Previous.Files, t)) > 0
		if had && !slices.ContainsFunc(kept, func(other target) bool { return other.name == t.name }) {
			dropped = append(dropped, t.name)
		}
	}
	if len(dropped) > 0 {
		b.Progress.Notef("Removed as out of date: %s. Name them in --only to have them again.", strings.Join(dropped, ", "))
	}
}
