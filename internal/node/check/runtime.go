package check

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/images"
	"hyperpack/internal/node/podnet"
)

func (m *Machine) runtime(ctx context.Context) Finding {
	if m.Runtime.Name == "" {
		return fail("none is installed", "install containerd")
	}
	if err := m.Runtime.Endpoint.Ping(ctx); err != nil {
		return fail(err.Error(), fmt.Sprintf("run `systemctl restart %[1]s`, and see `journalctl -u %[1]s`", m.Runtime.Name))
	}
	return ok("%s at %s", m.Runtime.Name, m.Runtime.Endpoint)
}

// loader returns nil where an earlier finding already explains why the images cannot be looked at.
func (m *Machine) loader(ctx context.Context) (*images.Loader, []images.Archive, error) {
	if m.Slot == nil || m.runtime(ctx).Level != OK {
		return nil, nil, nil
	}
	loader, err := images.NewLoader(m.Runtime, func(string, ...any) {})
	return loader, images.OfRelease(m.Slot.Platform(), m.Slot.Dir, m.Slot.Binary), err
}

func (m *Machine) images(ctx context.Context) Finding {
	loader, archives, err := m.loader(ctx)
	if loader == nil && err == nil {
		return Finding{}
	}
	var missing []string
	if err == nil {
		missing, err = loader.Missing(ctx, archives)
	}
	const remedy = "run `hyperkube node load-images`"
	switch {
	case err != nil:
		return fail(err.Error(), remedy)
	case len(missing) > 3:
		return fail(fmt.Sprintf("%s lacks %s and %d more", m.Runtime.Name, missing[0], len(missing)-1), remedy)
	case len(missing) > 0:
		return fail(m.Runtime.Name+" lacks "+strings.Join(missing, ", "), remedy)
	}
	return ok("all of %s are loaded", m.Slot.Release.Tag)
}

func (m *Machine) sandbox(ctx context.Context) Finding {
	loader, archives, _ := m.loader(ctx)
	if loader == nil {
		return Finding{}
	}
	name, err := loader.Sandbox(ctx)
	if err != nil {
		return warn(err.Error(), "make sure that the runtime's sandbox image is "+images.SandboxName(m.Slot.Release, m.Slot.Platform()))
	}
	if images.Holds(archives, name) {
		return ok("%s", name)
	}
	finding := fail(cmp.Or(name, "the runtime's default")+" is not one of the release's, and would have to be pulled",
		"run `hyperkube node configure`, which sets it to "+images.SandboxName(m.Slot.Release, m.Slot.Platform()))
	if m.Plan == nil {
		// Until there is a kube-env, this is as expected.
		finding.Level = Warn
	}
	return finding
}

func (m *Machine) cni(ctx context.Context) Finding {
	if other, _ := podnet.Other(podnet.ConfigDir); other != "" {
		return ok("%s is in use, not the bridge", other)
	}
	if m.Plan != nil && m.Plan.Settings.NoBridge {
		return warn("none is configured, and KUBE_BRIDGE is false", "install a CNI; until then the node is not Ready")
	}
	config, _ := m.Runtime.Endpoint.Status(ctx)
	dirs := slices.DeleteFunc(append(config.CNI.BinDirs, config.CNI.BinDir), func(dir string) bool { return dir == "" })
	if len(dirs) == 0 {
		dirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	}
	for _, plugin := range podnet.Plugins {
		if !slices.ContainsFunc(dirs, func(dir string) bool { return m.has(path.Join(dir, plugin)) }) {
			return fail(fmt.Sprintf("the plugin %s is not in %s", plugin, strings.Join(dirs, " or ")),
				"install containernetworking-plugins, and point the runtime's CNI bin_dir at them")
		}
	}
	return ok("the bridge's plugins are installed")
}
