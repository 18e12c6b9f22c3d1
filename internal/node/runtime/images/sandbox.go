package images

import (
	"context"
	"slices"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/runtime/runtimeconfig"
)

// SandboxName returns the name under which a runtime should know the release's pause image. It is
// kubeadm's name where the image has that, since it seldom changes from one release to the next.
func SandboxName(release *releaseinfo.Release, platform *releaseinfo.Platform) string {
	for _, image := range platform.Images {
		if image.Name == releaseinfo.PauseImage && len(image.Tags) > 0 {
			if name := release.Registry + "/pause:" + release.Kubeadm.Pause; slices.Contains(image.Tags, name) {
				return name
			}
			return image.Tags[0]
		}
	}
	return ""
}

// Holds reports whether one of the archives has an image of this name.
func Holds(archives []Archive, name string) bool {
	return slices.Contains(fullNames(imagesOf(archives)), fullName(name))
}

// Sandbox returns the image that the runtime starts pods from, or "" if it does not tell.
func (l *Loader) Sandbox(ctx context.Context) (string, error) {
	seen, err := runtimeconfig.Observe(ctx, l.m, l.runtime)
	if err != nil {
		return "", err
	}
	return seen.Sandbox()
}
