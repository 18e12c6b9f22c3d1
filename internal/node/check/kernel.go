package check

import (
	"context"
	"slices"
	"strings"
)

func (m *Machine) cgroups(context.Context) Finding {
	controllers := strings.Fields(m.read("/sys/fs/cgroup/cgroup.controllers"))
	version2 := m.has("/sys/fs/cgroup/cgroup.controllers")
	for _, name := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(controllers, name) && (version2 || !m.has("/sys/fs/cgroup/"+name)) {
			return fail("the "+name+" controller is not available", "boot with cgroup_enable="+name+", or in a container have it delegated")
		}
	}
	const remedy = "boot with systemd.unified_cgroup_hierarchy=1"
	switch {
	case version2:
		return ok("version 2")
	case m.kubeletSets("fail-cgroupv1", "failCgroupV1", "false"):
		return warn("version 1, which Kubernetes is dropping", remedy)
	}
	return fail("version 1, which the kubelet refuses", remedy+", or add --fail-cgroupv1=false to KUBELET_ARGS")
}

func (m *Machine) swap(context.Context) Finding {
	// The first line is a heading.
	switch lines := strings.Split(strings.TrimSpace(m.read("/proc/swaps")), "\n"); {
	case len(lines) < 2:
		return ok("off")
	case m.kubeletSets("fail-swap-on", "failSwapOn", "false"):
		return ok("on, and the kubelet is told to accept it")
	}
	return fail("on, which the kubelet refuses", "run `swapoff -a` and take it out of /etc/fstab, or add --fail-swap-on=false to KUBELET_ARGS")
}

func (m *Machine) modules(ctx context.Context) Finding {
	// A module may be built in, so each is known by what it provides.
	present := map[string]bool{
		"overlay":      strings.Contains(m.read("/proc/filesystems"), "overlay"),
		"br_netfilter": m.has("/proc/sys/net/bridge"),
		"nf_conntrack": m.has("/proc/sys/net/netfilter/nf_conntrack_max"),
	}
	var unloaded, absent []string
	for _, name := range []string{"overlay", "br_netfilter", "nf_conntrack"} {
		if present[name] {
			continue
		}
		if _, err := m.Run(ctx, "modprobe", "--dry-run", name); err != nil {
			absent = append(absent, name)
		} else {
			unloaded = append(unloaded, name)
		}
	}
	switch {
	case len(absent) > 0:
		return fail("the kernel lacks "+strings.Join(absent, ", "), "install kmod and the modules of the running kernel")
	case len(unloaded) > 0:
		return warn("not loaded: "+strings.Join(unloaded, ", "), "run `hyperkube node configure`, which loads them")
	}
	return ok("overlay, br_netfilter, nf_conntrack")
}

func (m *Machine) routes(context.Context) Finding {
	if m.Plan != nil && m.Plan.Settings.NodeIP.Is6() {
		return Finding{}
	}
	hasDefault := false
	for line := range strings.Lines(m.read("/proc/net/route")) {
		fields := strings.Fields(line)
		hasDefault = hasDefault || len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000"
	}
	switch {
	case !hasDefault:
		return warn("there is no default route, so the machine itself cannot reach a Service's address", "run `ip route add default dev INTERFACE`; it needs no gateway")
	case strings.TrimSpace(m.read("/proc/sys/net/ipv4/ip_forward")) != "1":
		return warn("IP forwarding is off", "run `hyperkube node configure`, and remove any file in /etc/sysctl.d that turns it off again")
	}
	return ok("a default route, and forwarding")
}
