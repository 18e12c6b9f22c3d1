package check

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

func (s subject) runtime(ctx context.Context) finding {
	programs := s.RuntimePrograms(ctx)
	if programs.Level != preflight.OK || s.AwaitsBundled() && !s.SetUp {
		return programs
	}
	if s.AwaitsBundled() {
		return preflight.Failure("the release's runtime is not the one in "+cri.BundledPrograms, preflight.Configure)
	}
	if _, err := s.Runtime.On(s.Machine).Status(ctx); err != nil {
		remedy := "run `systemctl restart %[1]s`, and see `journalctl -u %[1]s`"
		if unit, _ := s.Units.Show(ctx, s.Runtime.Unit()); unit.MainPID == 0 && unit.State != "inactive" {
			remedy = "it fails to start: correct what `journalctl -u %s` names"
		}
		return preflight.Failure(err.Error(), fmt.Sprintf(remedy, s.Runtime.Service()))
	}
	return programs
}

// loader returns nil where an earlier finding already explains why the images cannot be looked at.
func (s subject) loader(ctx context.Context) (*images.Loader, []images.Archive) {
	if s.slot == nil || s.AwaitsBundled() || s.runtime(ctx).Level != preflight.OK {
		return nil, nil
	}
	// The check of the runtime has made one too.
	loader, _ := images.NewLoader(s.Machine, s.Runtime)
	return loader, images.OfRelease(s.slot.Platform(), s.slot.Dir, s.slot.Binary)
}

func (s subject) images(ctx context.Context) finding {
	loader, archives := s.loader(ctx)
	if loader == nil {
		return finding{}
	}
	const remedy = "run `hyperkube node load-images`"
	switch missing, err := loader.Missing(ctx, archives); {
	case err != nil:
		return preflight.Failure(err.Error(), "see `journalctl -u "+s.Runtime.Service()+"`")
	case len(missing) > 3:
		return preflight.Failure(fmt.Sprintf("%s lacks %s and %d more", s.Runtime.Name, missing[0], len(missing)-1), remedy)
	case len(missing) > 0:
		return preflight.Failure(s.Runtime.Name+" lacks "+strings.Join(missing, ", "), remedy)
	}
	return preflight.Passed("all of %s are loaded", s.slot.Release.Tag)
}

func (s subject) sandbox(ctx context.Context) finding {
	loader, archives := s.loader(ctx)
	if loader == nil {
		return finding{}
	}
	wanted := images.SandboxName(s.slot.Release, s.slot.Platform())
	name, err := loader.Sandbox(ctx)
	if err != nil {
		return preflight.Warning(err.Error(), "make sure that the runtime's sandbox image is "+wanted)
	}
	if images.Holds(archives, name) {
		return preflight.Passed("%s", name)
	}
	return s.untilSetUp(cmp.Or(name, "the runtime's default")+" is not one of the release's, and would have to be pulled",
		preflight.Configure+", which sets it to "+wanted)
}

// cni also asks whether the runtime takes the right file, and looks where the plugins are.
func (s subject) cni(ctx context.Context) finding {
	files, err := podnet.ReadNodeFiles(s.Machine)
	if err = cmp.Or(err, files.Obstacle(s.Bridged())); err != nil {
		detail, remedy, _ := strings.Cut(err.Error(), "; ")
		return preflight.Failure(detail, cmp.Or(remedy, "fix that folder"))
	}
	if err := files.Misplaced(); err != nil {
		return preflight.Failure(err.Error(), preflight.Configure+", which puts the right file first")
	}
	installed := s.Plugins(ctx)
	if installed.Level != preflight.OK || !s.Bridged() || s.Runtime.Name == "" {
		return installed
	}
	config, _ := s.Runtime.On(s.Machine).Status(ctx)
	dirs := slices.DeleteFunc(append(config.CNI.BinDirs, config.CNI.BinDir), func(dir string) bool { return dir == "" })
	for _, plugin := range podnet.Plugins {
		if len(dirs) > 0 && !slices.ContainsFunc(dirs, func(dir string) bool { return s.Exists(path.Join(dir, plugin)) }) {
			return s.untilSetUp(fmt.Sprintf("the runtime looks for the plugin %s in %s, where it is not",
				plugin, strings.Join(dirs, " or ")),
				preflight.Configure+", which copies the plugins there")
		}
	}
	return installed
}
