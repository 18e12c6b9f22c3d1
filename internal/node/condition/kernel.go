package condition

import (
	"context"
	"slices"
	"strings"

	"hyperpack/internal/node/runtime/cri"
)

// probeCgroups looks for the controllers, and the version, that the kubelet wants.
func probeCgroups(_ context.Context, s *Subject) Finding {
	const list = "/sys/fs/cgroup/cgroup.controllers"
	controllers, version2 := strings.Fields(s.Text(list)), s.Exists(list)
	for _, name := range []string{"cpu", "memory", "cpuset", "pids"} {
		if !slices.Contains(controllers, name) && (version2 || !s.Exists("/sys/fs/cgroup/"+name)) {
			// A kubelet starts without the others, and fails only the pods that ask for them.
			vital := name == "cpu" || name == "memory" || name == "cpuset" && !version2
			return failure("the "+name+" controller is not available",
				"boot with cgroup_enable="+name+", or in a container have it delegated").fatalIf(vital)
		}
	}
	const remedy = "boot with systemd.unified_cgroup_hierarchy=1"
	switch {
	case version2:
		return passed("version 2")
	case s.kubeletTurnsOff("fail-cgroupv1", "failCgroupV1"):
		return warning("version 1, which Kubernetes is dropping", remedy)
	}
	return failure("version 1, which the kubelet refuses", remedy+", or add --fail-cgroupv1=false to KUBELET_ARGS").fatalIf(!s.Profile.ByKubeadm)
}

// probeSwap looks for swap that the kubelet is not told to accept.
func probeSwap(_ context.Context, s *Subject) Finding {
	// The first line is a heading.
	switch lines := strings.Split(strings.TrimSpace(s.Text("/proc/swaps")), "\n"); {
	case len(lines) < 2:
		return passed("off")
	case s.kubeletTurnsOff("fail-swap-on", "failSwapOn"):
		return passed("on, and the kubelet is told to accept it")
	}
	return failure("on, which the kubelet refuses",
		"run `swapoff -a` and take it out of /etc/fstab, or add --fail-swap-on=false to KUBELET_ARGS").fatalIf(!s.Profile.ByKubeadm)
}

// probeModules looks for each module by what it provides, since it may be built in.
func probeModules(ctx context.Context, s *Subject) Finding {
	var unloaded, absent []string
	vital := false
	for _, module := range []struct {
		name           string
		present, vital bool
	}{
		// A runtime may be set to another snapshotter.
		{"overlay", strings.Contains(s.Text("/proc/filesystems"), "overlay"), false},
		// Without it, a Service's answer to a pod on the same bridge is never translated back.
		{"br_netfilter", s.Exists("/proc/sys/net/bridge"), s.runsProxy() && s.bridged()},
		{"nf_conntrack", s.Exists("/proc/sys/net/netfilter/nf_conntrack_max"), s.runsProxy()},
	} {
		if module.present || s.Exists("/sys/module/"+module.name) {
			continue
		}
		if _, err := s.Run(ctx, "modprobe", "--dry-run", module.name); err != nil && ctx.Err() == nil {
			absent, vital = append(absent, module.name), vital || module.vital
		} else {
			unloaded = append(unloaded, module.name)
		}
	}
	switch {
	case len(absent) > 0:
		return failure("the kernel lacks "+strings.Join(absent, ", "),
			"install kmod and the modules of the running kernel").fatalIf(vital && !s.SetUp)
	case len(unloaded) > 0:
		return warning("not loaded: "+strings.Join(unloaded, ", "), configure+", which loads them")
	}
	return passed("overlay, br_netfilter, nf_conntrack")
}

// probeAppArmor looks for the program without which the runtime runs every container unconfined, and says nothing.
func probeAppArmor(_ context.Context, s *Subject) Finding {
	if s.Runtime.Name == "" || !strings.HasPrefix(s.Text("/sys/module/apparmor/parameters/enabled"), "Y") {
		return Finding{}
	}
	// containerd looks only here.
	const parser = "/sbin/apparmor_parser"
	if !s.Exists(parser) {
		return warning("the kernel has AppArmor, but "+parser+" is missing, so containers run with no profile",
			"install the package apparmor, run `systemctl restart "+s.Runtime.Service()+"`, and restart the pods")
	}
	return passed("the kernel has it, and %s is installed", parser)
}

// probeHostsFile checks for /etc/hosts, which a minimal image lacks. containerd copies it into every pod's sandbox.
func probeHostsFile(_ context.Context, s *Subject) Finding {
	if s.Exists("/etc/hosts") {
		return Finding{}
	}
	return failure("there is no /etc/hosts, without which containerd starts no pod",
		"run `echo 127.0.0.1 localhost >/etc/hosts`").fatalIf(s.Runtime.Name == cri.Containerd)
}
