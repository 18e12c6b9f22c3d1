package render

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
)

// LogindFile lets the kubelet delay a shutdown. It sorts after the kubelet's own file, which
// unattended-upgrades overrides with a delay that is too short.
const LogindFile = "/etc/systemd/logind.conf.d/zz-hyperkube.conf"

// Workloads get the 30 s that is a pod's default, and then the servers and the built-ins get the rest.
const shutdownPeriod, criticalShutdownPeriod = 45 * time.Second, 15 * time.Second

// Capacity is what decides a node's Reserve.
type Capacity struct {
	// Reserves is false on a node that an earlier release set up: its pods may already fill it.
	Reserves bool
	// MemoryMiB is 0 if it is not known.
	MemoryMiB int
	// InhibitDelay is the longest delay of a shutdown that the host's own files allow.
	InhibitDelay time.Duration
	// KubeletKeys are the settings in the operator's drop-ins, and KubeletFlags the flags in the operator's files.
	KubeletKeys  []string
	KubeletFlags flaglist.List
}

// Reserve is the part of KubeletConfiguration that keeps pods from starving the node, and lets them stop at a shutdown.
type Reserve struct {
	KubeReserved                    map[string]string `json:"kubeReserved,omitempty"`
	PodPidsLimit                    int               `json:"podPidsLimit,omitempty"`
	ShutdownGracePeriod             string            `json:"shutdownGracePeriod,omitempty"`
	ShutdownGracePeriodCriticalPods string            `json:"shutdownGracePeriodCriticalPods,omitempty"`
}

// machineSize is a row of what to reserve. Memory is in MiB.
type machineSize struct {
	from int
	// memory is for the kubelet, the runtime and the monitor. Static pods have requests of their own, so
	// controlPlane is added only where its servers are units.
	memory, controlPlane int
	// The kernel allows about 8,000 threads for each GiB. Static pods share the pods' limit, so one pod gets at most half.
	pids, podPids int
}

// size goes in steps that lie between the usual sizes, so that a new kernel's few MiB do not restart the kubelet.
func (n *node) size() machineSize {
	memory := n.host.Capacity.MemoryMiB
	// kubeadm gives every node the same file.
	if memory == 0 || n.settings.Mode == kubeenv.Kubeadm {
		memory = 2048
	}
	sizes := []machineSize{
		{from: 10240, memory: 1024, controlPlane: 1024, pids: 2000, podPids: 16384},
		{from: 3328, memory: 512, controlPlane: 512, pids: 2000, podPids: 12288},
		{from: 1536, memory: 256, controlPlane: 512, pids: 1000, podPids: 6144},
		{from: 768, memory: 128, controlPlane: 256, pids: 1000, podPids: 3072},
		{from: 0, memory: 64, pids: 500, podPids: 1024},
	}
	return sizes[slices.IndexFunc(sizes, func(size machineSize) bool { return memory >= size.from })]
}

// reserve leaves out each group of settings of which the operator has one: the kubelet would add
// ours to theirs, or refuse the mix.
func (n *node) reserve() (r Reserve) {
	capacity, size := n.host.Capacity, n.size()
	if !capacity.Reserves {
		return r
	}
	flags := flaglist.Layer(n.ownFlags(component.Kubelet), capacity.KubeletFlags)
	hasKey := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(capacity.KubeletKeys, key) })
	}
	r.PodPidsLimit = size.podPids
	if !slices.ContainsFunc([]string{"kube-reserved", "system-reserved", "reserved-memory"}, flags.Has) &&
		!hasKey("kubeReserved", "systemReserved", "reservedMemory") {
		if n.settings.ControlPlane && n.settings.Mode == kubeenv.Units {
			size.memory += size.controlPlane
		}
		r.KubeReserved = map[string]string{"memory": fmt.Sprint(size.memory, "Mi"), "pid": strconv.Itoa(size.pids)}
	}
	if !turnsOffShutdown(flags) && !hasKey("shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "shutdownGracePeriodByPodPriority") {
		r.ShutdownGracePeriod, r.ShutdownGracePeriodCriticalPods = shutdownPeriod.String(), criticalShutdownPeriod.String()
	}
	return r
}

func turnsOffShutdown(kubelet flaglist.List) bool {
	gates, _ := kubelet.Lookup(flaglist.FeatureGates)
	return slices.ContainsFunc(flaglist.Gates(gates), func(gate flaglist.Gate) bool {
		on, _ := strconv.ParseBool(gate.Value)
		return !on && (gate.Name == "GracefulNodeShutdown" || gate.Name == "AllBeta")
	})
}

func (n *node) addLogindSettings(plan *Plan) error {
	if plan.Reserve.ShutdownGracePeriod != "" && n.host.Capacity.InhibitDelay < shutdownPeriod {
		plan.add(File{Path: LogindFile, Mode: 0o644, Data: fmt.Appendf(nil, "[Login]\nInhibitDelayMaxSec=%s\n", shutdownPeriod), Kind: Logind},
			"For another period, set shutdownGracePeriod in a file "+component.KubeletDropInDir+"/NAME.conf, and run `hyperkube node configure`.")
	}
	return nil
}
