package images

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

const (
	pinLabel = "io.cri-containerd.pinned"
	// releaseLabel tells a release's pins from the operator's.
	releaseLabel = "hyperkube.release"
)

// containerd is changed through ctr, and queried through CRI, which is what the kubelet sees.
type containerd struct {
	m       *machine.Machine
	runtime cri.Runtime
}

func (c containerd) images(ctx context.Context, stdin io.Reader, args ...string) ([]string, error) {
	ctr := []string{c.runtime.Ctr(), "--address=" + c.runtime.Endpoint.Socket(), "--namespace=k8s.io", "images"}
	output, err := c.m.Programs.Run(ctx, machine.Command{Args: append(ctr, args...), Stdin: stdin})
	return strings.Fields(output), err
}

func (c containerd) ping(ctx context.Context) error { return c.runtime.Ping(c.m)(ctx) }

// complete returns those of the names whose layers are all there. CRI also lists an image whose import was interrupted.
func (c containerd) complete(ctx context.Context, names []string) ([]string, error) {
	check := []string{"check", "--quiet"}
	for _, name := range names {
		check = append(check, fmt.Sprintf("name==%q", name))
	}
	return c.images(ctx, nil, check...)
}

func (c containerd) missing(ctx context.Context, images []releaseinfo.Image) ([]string, error) {
	ids, err := c.runtime.On(c.m).ImageIDs(ctx, tagsOf(images))
	if err != nil {
		return nil, err
	}
	whole, err := c.complete(ctx, fullNames(images))
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, image := range images {
		for _, tag := range slices.Concat(image.Tags, image.ByDigest) {
			if ids[tag] != image.ID || !slices.Contains(whole, fullName(tag)) {
				missing = append(missing, tag)
			}
		}
	}
	return missing, nil
}

func (c containerd) load(ctx context.Context, plainTar io.Reader, images []releaseinfo.Image) error {
	if _, err := c.images(ctx, plainTar, "import", "-"); err != nil {
		return err
	}
	// containerd completes the short names of a docker archive, which has no digests, but not those of a layout.
	for _, image := range images {
		for _, tag := range image.Tags {
			if image.Digest != "" && tag != fullName(tag) {
				if _, err := c.images(ctx, nil, "tag", "--force", tag, fullName(tag)); err != nil {
					return err
				}
			}
		}
		// CRI looks such a name up like any other, so it needs no index behind it.
		for _, name := range image.ByDigest {
			if _, err := c.images(ctx, nil, "tag", "--force", fullName(image.Tags[0]), name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c containerd) pins(ctx context.Context) (pins, error) {
	found, filter := pins{}, fmt.Sprintf("labels.%q==pinned", pinLabel)
	for i, filter := range []string{filter, filter + fmt.Sprintf(",labels.%q==true", releaseLabel)} {
		names, err := c.images(ctx, nil, "list", "--quiet", filter)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			found[name] = i == 1
		}
	}
	return found, nil
}

func (c containerd) pin(ctx context.Context, archive Archive) error {
	labels := []string{pinLabel + "=pinned"}
	if archive.ofRelease {
		labels = append(labels, releaseLabel+"=true")
	}
	pinned, err := c.pins(ctx)
	if err != nil {
		return err
	}
	return c.label(ctx, pinned.lacks(archive), labels...)
}

func (c containerd) unpin(ctx context.Context, names []string) error {
	return c.label(ctx, names, pinLabel+"=", releaseLabel+"=")
}

// rename relies on CRI, which gives each image its ID as one more name.
func (c containerd) rename(ctx context.Context, images []releaseinfo.Image) (bool, error) {
	var ids []string
	for _, image := range images {
		ids = append(ids, image.ID)
	}
	if whole, err := c.complete(ctx, ids); err != nil || slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(whole, id) }) {
		return false, err
	}
	missing, err := c.missing(ctx, images)
	for _, image := range images {
		for _, name := range slices.Concat(image.Tags, image.ByDigest) {
			if err == nil && slices.Contains(missing, name) {
				_, err = c.images(ctx, nil, "tag", "--force", image.ID, fullName(name))
			}
		}
	}
	return true, err
}

func (c containerd) list(ctx context.Context) (map[string]string, error) {
	names, err := c.images(ctx, nil, "list", "--quiet")
	if err != nil {
		return nil, err
	}
	return c.runtime.On(c.m).ImageIDs(ctx, names)
}

func (c containerd) remove(ctx context.Context, names []string) (err error) {
	if len(names) > 0 {
		_, err = c.images(ctx, nil, append([]string{"remove", "--sync"}, names...)...)
	}
	return err
}

func (c containerd) disown(ctx context.Context, names []string) error {
	return c.label(ctx, names, releaseLabel+"=")
}

// label sets labels on images. An empty value removes one.
func (c containerd) label(ctx context.Context, names []string, labels ...string) error {
	for _, name := range names {
		if _, err := c.images(ctx, nil, append([]string{"label", name}, labels...)...); err != nil {
			return err
		}
	}
	return nil
}
