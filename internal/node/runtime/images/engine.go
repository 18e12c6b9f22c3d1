package images

import (
	"context"
	"io"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
)

// engine is the store behind docker or podman, which take the same commands and have no pins.
type engine struct {
	m       *machine.Machine
	program string
}

func (e engine) ping(ctx context.Context) error {
	_, err := e.list(ctx)
	return err
}

func (e engine) list(ctx context.Context) (map[string]string, error) {
	output, err := e.m.Run(ctx, e.program, "images", "--no-trunc", "--format={{.Repository}}:{{.Tag}} {{.ID}}")
	ids := map[string]string{}
	for line := range strings.Lines(output) {
		name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		ids[fullName(name)], ids[id] = id, id
	}
	return ids, err
}

// knownAs reports whether id names the image. Docker on containerd's store uses the manifest's digest.
func knownAs(image releaseinfo.Image, id string) bool {
	return id != "" && slices.Contains([]string{image.ID, image.Digest}, id)
}

// lookupName is the key in list's result. Loading records no digests, so such a name is met by the ID.
func lookupName(image releaseinfo.Image, tag string) string {
	if strings.Contains(tag, "@") {
		return image.ID
	}
	return fullName(tag)
}

func (e engine) missing(ctx context.Context, images []releaseinfo.Image) ([]string, error) {
	ids, err := e.list(ctx)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, image := range images {
		for _, tag := range image.Tags {
			if !knownAs(image, ids[lookupName(image, tag)]) {
				missing = append(missing, tag)
			}
		}
	}
	return missing, nil
}

func (e engine) load(ctx context.Context, plainTar io.Reader, images []releaseinfo.Image) error {
	if _, err := e.m.Programs.Run(ctx, machine.Command{Args: []string{e.program, "load", "--quiet"}, Stdin: plainTar}); err != nil {
		return err
	}
	// podman keeps only one name from an OCI archive, and files a short name under localhost/.
	ids, err := e.list(ctx)
	if err != nil {
		return err
	}
	return e.addNames(ctx, images, ids)
}

func (e engine) rename(ctx context.Context, images []releaseinfo.Image) (bool, error) {
	ids, err := e.list(ctx)
	if err != nil || slices.ContainsFunc(images, func(image releaseinfo.Image) bool { return ids[image.ID] == "" }) {
		return false, err
	}
	return true, e.addNames(ctx, images, ids)
}

func (e engine) addNames(ctx context.Context, images []releaseinfo.Image, ids map[string]string) error {
	for _, image := range images {
		for _, name := range image.ByDigest {
			e.m.Notef("warning: %s cannot be given the name %s; offline, pods must ask for %s", e.program, name, image.Tags[0])
		}
		for _, tag := range image.Tags {
			if ids[image.ID] != "" && !knownAs(image, ids[lookupName(image, tag)]) {
				if _, err := e.m.Run(ctx, e.program, "tag", image.ID, fullName(tag)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (engine) pin(context.Context, Archive) error { return nil }

func (engine) pins(context.Context) (pins, error) { return nil, nil }

func (engine) unpin(context.Context, []string) error { return nil }

func (engine) disown(context.Context, []string) error { return nil }

func (e engine) remove(ctx context.Context, names []string) error {
	for _, name := range names {
		// An image goes with its last name, and its ID is then gone too.
		ids, err := e.list(ctx)
		if err == nil && ids[name] != "" {
			_, err = e.m.Run(ctx, e.program, "rmi", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
