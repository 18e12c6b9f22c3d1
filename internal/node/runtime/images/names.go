package images

import (
	"context"
	_ "crypto/sha256" // go-digest links no hash by itself.
	"errors"
	"fmt"

	"github.com/distribution/reference"
)

// CheckName refuses an invalid image reference.
func CheckName(name string) error {
	if _, err := reference.ParseDockerRef(name); err != nil {
		return fmt.Errorf("%q is not an image name: %w", name, err)
	}
	return nil
}

// fullName spells a name as CRI looks it up: busybox is docker.io/library/busybox:latest, and a tag
// beside a digest is dropped. An invalid name is returned unchanged.
func fullName(name string) string {
	if parsed, err := reference.ParseDockerRef(name); err == nil {
		return parsed.String()
	}
	return name
}

// Name gives a loaded image one more name, and returns when the kubelet would find it by that.
func (l *Loader) Name(ctx context.Context, image, name string) error {
	if err := l.store.tag(ctx, fullName(image), name); err != nil {
		return err
	}
	return l.m.Poll(ctx, DefaultWait, func(ctx context.Context) error {
		ids, err := l.runtime.On(l.m).ImageIDs(ctx, []string{image, name})
		if err == nil && ids[name] != ids[image] {
			return errors.New(l.runtime.Name + " does not know " + image + " as " + name)
		}
		return err
	})
}

func (c containerd) tag(ctx context.Context, image, name string) error {
	if _, err := c.images(ctx, nil, "tag", "--force", image, name); err != nil {
		return err
	}
	// The new name has copied the labels, and would be deleted as an earlier release's.
	return c.disown(ctx, []string{name})
}

func (e engine) tag(ctx context.Context, image, name string) error {
	_, err := e.m.Run(ctx, e.program, "tag", image, name)
	return err
}
