package images

import (
	"context"
	"errors"
)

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
