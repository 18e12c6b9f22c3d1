package runtimeconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Spec is what a node asks of its runtime.
type Spec struct {
	// Sandbox is the image to start pods from, or "" for any. Those in Sandboxes will do as well.
	Sandbox   string
	Sandboxes func(name string) bool
	// SystemdCgroup asks for the systemd driver, where it can be had.
	SystemdCgroup bool
	// Proxy holds KEY=value for the daemon's environment.
	Proxy   []string
	Mirrors []kubeenv.Mirror
	// FirstSetUp says that no earlier run has confirmed that the runtime uses its files.
	FirstSetUp bool
}

func (w Spec) takes(sandbox string) bool {
	return w.Sandbox == "" || sandbox == w.Sandbox || w.Sandboxes != nil && w.Sandboxes(sandbox)
}

// unmet says how settings differ from the spec, or is "".
func (w Spec) unmet(s Settings) string {
	switch {
	case !w.takes(s.Sandbox):
		return fmt.Sprintf("starts pods from %s, not %s", cmp.Or(s.Sandbox, "its default image"), w.Sandbox)
	case w.SystemdCgroup && len(s.onCgroupfs()) > 0:
		return "lacks SystemdCgroup = true for its handler " + s.onCgroupfs()[0]
	}
	return ""
}

// Plan returns what makes a running runtime match the spec, with at most one restart, or refuses.
func Plan(s Seen, spec Spec) ([]machine.Action, error) {
	actions, err := planRuntime(s, spec)
	if err != nil {
		return nil, err
	}
	if s.Runtime.Name != cri.Containerd {
		spec.Mirrors = nil
	}
	return append(s.mirrorProxy.plan(spec.Mirrors, spec.Proxy), actions...), nil
}

func planRuntime(s Seen, spec Spec) (actions []machine.Action, err error) {
	if s.Runtime.IsBundled() {
		// Its files are set-up's own, and are written whole.
		return nil, nil
	}
	change := reconfigure{runtime: s.Runtime, proxy: planProxy(s, spec.Proxy)}
	restart := s.last.RestartOwed || len(change.proxy) > 0
	// A restart of Docker would stop its containers.
	restart = restart || s.trustChanged && s.restartable() && s.Runtime.Name != cri.Docker
	if len(spec.Mirrors) > 0 && s.Runtime.Name != cri.Containerd {
		actions = append(actions, machine.Warning("KUBE_REGISTRY_MIRRORS is only for containerd; "+
			"give "+s.Runtime.Name+" its mirrors yourself"))
	}
	switch s.Runtime.Name {
	case cri.Docker:
		if !spec.takes(s.Settings.Sandbox) {
			return nil, fmt.Errorf("cri-dockerd %s, which would have to be pulled; add --pod-infra-container-image=%s to %s",
				spec.unmet(s.Settings), spec.Sandbox, cri.DockerShimUnit)
		}
	case cri.CRIO:
		if !spec.takes(s.Settings.Sandbox) {
			actions = append(actions, crioDropIn{crioSandboxFile, crioImage{PauseImage: spec.Sandbox}})
		}
	default:
		warnings, err := change.planContainerd(s, spec)
		if err != nil {
			return nil, err
		}
		if actions, err = planMirrors(s.containerd.hosts, spec.Mirrors); err != nil {
			return nil, err
		}
		actions = append(actions, warnings...)
		restart = restart || change.reread || len(change.edits) > 0
	}
	switch {
	case !restart:
		return actions, nil
	case !s.restartable():
		return append(actions, machine.Warning(fmt.Sprintf(
			"%s is not run by %s, so it does not get kube-env's proxy", s.Runtime.Name, s.Unit.Name))), nil
	case s.last.Rejected == change.digest():
		return nil, fmt.Errorf("%s; remove %s to have it tried again", s.last.Why, state.RuntimeChangeFile.Path)
	}
	return append(actions, change), nil
}

// Restarts reports whether a plan restarts the runtime.
func Restarts(plan []machine.Action) bool {
	return slices.ContainsFunc(plan, func(action machine.Action) bool {
		_, restarts := action.(reconfigure)
		return restarts
	})
}

func (s Seen) restartable() bool { return s.Unit.Exists && !s.foreign }

// planContainerd fills in the edits to containerd's files, and returns any warnings.
func (r *reconfigure) planContainerd(s Seen, spec Spec) (warnings []machine.Action, err error) {
	c := s.containerd
	if file := c.disablesCRI(); file != "" && s.Silence != nil {
		return nil, fmt.Errorf(`%s turns off the plugin that the kubelet talks to; take "cri" out of its disabled_plugins, `+
			"and run `systemctl restart containerd`", file)
	}
	if spec.SystemdCgroup {
		// The driver is a preference, and no reason to refuse a node.
		if err = r.meet(s, spec); err == nil {
			return nil, nil
		}
		warnings = append(warnings, machine.Warning("the node keeps the cgroupfs driver: "+err.Error()))
		spec.SystemdCgroup = false
	}
	return warnings, r.meet(s, spec)
}

func (r *reconfigure) meet(s Seen, spec Spec) error {
	c, unmet := s.containerd, spec.unmet(s.Settings)
	r.invocation, r.spec, r.edits, r.reread = c.invocation, spec, nil, false
	switch {
	case s.unreadable != nil && (unmet != "" || s.Silence != nil || len(r.proxy) > 0):
		return s.unreadable
	case s.unreadable != nil:
		return nil //nolint:nilerr // Nothing in the files needs to change.
	case !s.restartable() && unmet != "":
		return fmt.Errorf("containerd %s, and %s does not run it; change that in %s, and restart it", unmet, s.Unit.Name, c.config)
	case !s.restartable():
		return nil
	}
	var assignments []assignment
	if !spec.takes(c.Settings.Sandbox) {
		assignments = c.setSandbox(spec.Sandbox)
	}
	for _, handler := range c.Settings.onCgroupfs() {
		if spec.SystemdCgroup {
			assignments = append(assignments, c.setSystemdCgroup(handler)...)
		}
	}
	if len(spec.Mirrors) > 0 && c.Settings.HostsPath == "" {
		assignments = append(assignments, c.setHostsDir())
	}
	edits, err := c.edits(assignments)
	if err != nil {
		return fmt.Errorf("containerd %s, and hyperkube cannot change that: %w",
			cmp.Or(spec.unmet(c.Settings), "has no config_path for mirrors"), err)
	}
	// containerd 2 does not tell its sandbox image, so only a daemon that has read the files is sure to have it.
	unsure := c.Two && spec.FirstSetUp && spec.Sandbox != ""
	r.edits, r.reread = edits, c.Stale && s.Silence == nil && (unmet != "" || unsure)
	if unmet != "" && len(edits) == 0 && !r.reread && !s.last.RestartOwed {
		var names []string
		for _, f := range slices.Backward(c.Files) {
			names = append(names, f.Path)
		}
		return fmt.Errorf("containerd %s, though it was started on %s, which says otherwise; see what `systemctl cat %s` starts",
			unmet, strings.Join(names, " over "), s.Unit.Name)
	}
	return nil
}
