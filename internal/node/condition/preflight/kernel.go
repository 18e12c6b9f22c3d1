package preflight

import (
	"context"
	"slices"
	"strings"
)

// Cgroups looks for the controllers, and the version, that the kubelet wants.
func (h Host) Cgroups(context.Context) Finding {
	const list = "/sys/fs/cgroup/cgroup.controllers"
	controllers, version2 := strings.Fields(h.Text(list)), h.Exists(list)
	for _, name := range []string{"cpu", "memory", "cpuset", "pids"} {
		if !slices.Contains(controllers, name) && (version2 || !h.Exists("/sys/fs/cgroup/"+name)) {
			// A kubelet starts without the others, and fails only the pods that ask for them.
			vital := name == "cpu" || name == "memory" || name == "cpuset" && !version2
			return Failure("the "+name+" controller is not available",
				"boot with cgroup_enable="+name+", or in a container have it delegated").doomsIf(vital)
		}
	}
	const remedy = "boot with systemd.unified_cgroup_hierarchy=1"
	switch {
	case version2:
		return Passed("version 2")
	case h.kubeletTurnsOff("fail-cgroupv1", "failCgroupV1"):
		return Warning("version 1, which Kubernetes is dropping", remedy)
	}
	return Failure("version 1, which the kubelet refuses", remedy+", or add --fail-cgroupv1=false to KUBELET_ARGS").doomsIf(!h.byKubeadm())
}

// Swap looks for swap that the kubelet is not told to accept.
func (h Host) Swap(context.Context) Finding {
	// The first line is a heading.
	switch lines := strings.Split(strings.TrimSpace(h.Text("/proc/swaps")), "\n"); {
	case len(lines) < 2:
		return Passed("off")
	case h.kubeletTurnsOff("fail-swap-on", "failSwapOn"):
		return Passed("on, and the kubelet is told to accept it")
	}
	return Failure("on, which the kubelet refuses",
		"run `swapoff -a` and take it out of /etc/fstab, or add --fail-swap-on=false to KUBELET_ARGS").doomsIf(!h.byKubeadm())
}

// Modules looks for each module by what it provides, since it may be built in.
func (h Host) Modules(ctx context.Context) Finding {
	var unloaded, absent []string
	vital := false
	for _, module := range []struct {
		name           string
		present, vital bool
	}{
		// A runtime may be set to another snapshotter.
		{"overlay", strings.Contains(h.Text("/proc/filesystems"), "overlay"), false},
		// Without it, a Service's answer to a pod on the same bridge is never translated back.
		{"br_netfilter", h.Exists("/proc/sys/net/bridge"), h.runsProxy() && h.Bridged()},
		{"nf_conntrack", h.Exists("/proc/sys/net/netfilter/nf_conntrack_max"), h.runsProxy()},
	} {
		if module.present || h.Exists("/sys/module/"+module.name) {
			continue
		}
		if _, err := h.Run(ctx, "modprobe", "--dry-run", module.name); err != nil && ctx.Err() == nil {
			absent, vital = append(absent, module.name), vital || module.vital
		} else {
			unloaded = append(unloaded, module.name)
		}
	}
	switch {
	case len(absent) > 0:
		return Failure("the kernel lacks "+strings.Join(absent, ", "),
			"install kmod and the modules of the running kernel").doomsIf(vital && !h.SetUp)
	case len(unloaded) > 0:
		return Warning("not loaded: "+strings.Join(unloaded, ", "), Configure+", which loads them")
	}
	return Passed("overlay, br_netfilter, nf_conntrack")
}
