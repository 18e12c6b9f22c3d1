package condition

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

func probeRuntime(ctx context.Context, s *Subject) Finding {
	programs := s.runtimePrograms(ctx)
	if programs.Level != OK || s.verdict == Preflight || s.awaitsBundled() && !s.SetUp {
		return programs
	}
	if s.awaitsBundled() {
		return failure("the release's runtime is not the one in "+cri.BundledPrograms, configure)
	}
	if _, err := s.Runtime.On(s.Machine).Status(ctx); err != nil {
		remedy := "run `systemctl restart %[1]s`, and see `journalctl -u %[1]s`"
		if unit, _ := s.Units.Show(ctx, s.Runtime.Unit()); unit.MainPID == 0 && unit.State != "inactive" {
			remedy = "it fails to start: correct what `journalctl -u %s` names"
		}
		return failure(err.Error(), fmt.Sprintf(remedy, s.Runtime.Service()))
	}
	return programs
}

// loader returns nil where an earlier finding already explains why the images cannot be looked at.
func (s *Subject) loader(ctx context.Context) (*images.Loader, []images.Archive) {
	if s.Slot == nil || s.awaitsBundled() || probeRuntime(ctx, s).Level != OK {
		return nil, nil
	}
	// probeRuntime has just made one without an error.
	loader, _ := images.NewLoader(s.Machine, s.Runtime)
	return loader, images.OfRelease(s.Slot.Platform(), s.Slot.Dir, s.Slot.Binary)
}

func probeImages(ctx context.Context, s *Subject) Finding {
	loader, archives := s.loader(ctx)
	if loader == nil {
		return Finding{}
	}
	const remedy = "run `hyperkube node load-images`"
	switch missing, err := loader.Unusable(ctx, s.Slot.Release, archives); {
	case err != nil:
		return failure(err.Error(), "see `journalctl -u "+s.Runtime.Service()+"`")
	case len(missing) > 3:
		return failure(fmt.Sprintf("%s lacks %s and %d more", s.Runtime.Name, missing[0], len(missing)-1), remedy)
	case len(missing) > 0:
		return failure(s.Runtime.Name+" lacks "+strings.Join(missing, ", "), remedy)
	}
	return passed("all of %s are loaded", s.Slot.Release.Tag)
}

func probeSandboxImage(ctx context.Context, s *Subject) Finding {
	loader, archives := s.loader(ctx)
	if loader == nil {
		return Finding{}
	}
	wanted := images.SandboxName(s.Slot.Release, s.Slot.Platform())
	name, err := loader.Sandbox(ctx)
	if err != nil {
		return warning(err.Error(), "make sure that the runtime's sandbox image is "+wanted)
	}
	if images.Holds(archives, name) {
		return passed("%s", name)
	}
	return s.untilSetUp(cmp.Or(name, "the runtime's default")+" is not one of the release's, and would have to be pulled",
		configure+", which sets it to "+wanted)
}

// probeCNI also asks whether the runtime takes the right file, and looks where the plugins are.
func probeCNI(ctx context.Context, s *Subject) Finding {
	if s.verdict == Preflight {
		// Set-up fixes the rest.
		return s.plugins(ctx)
	}
	files, err := podnet.ReadNodeFiles(s.Machine)
	if err = cmp.Or(err, files.Obstacle(s.bridged())); err != nil {
		return failureOf(err, "fix that folder")
	}
	if err := files.Misplaced(); err != nil {
		return failure(err.Error(), configure+", which puts the right file first")
	}
	installed := s.plugins(ctx)
	if installed.Level != OK || !s.bridged() || s.Runtime.Name == "" {
		return installed
	}
	config, _ := s.Runtime.On(s.Machine).Status(ctx)
	dirs := slices.DeleteFunc(append(config.CNI.BinDirs, config.CNI.BinDir), func(dir string) bool { return dir == "" })
	for _, plugin := range podnet.Plugins {
		if len(dirs) > 0 && !slices.ContainsFunc(dirs, func(dir string) bool { return s.Exists(path.Join(dir, plugin)) }) {
			return s.untilSetUp(fmt.Sprintf("the runtime looks for the plugin %s in %s, where it is not",
				plugin, strings.Join(dirs, " or ")),
				configure+", which copies the plugins there")
		}
	}
	return installed
}

func loadImages(ctx context.Context, s *Subject) error {
	_, err := s.RunComponent(ctx, nil, "hyperkube", "node", "load-images")
	return err
}
