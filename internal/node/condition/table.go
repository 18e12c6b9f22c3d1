package condition

import "hyperpack/internal/node/desired"

const (
	// host is for what a machine must have before it can be a node.
	host = Preflight | checked
	// checked is for what `check` and the gates read, and working for what `status` also lists.
	checked = Check | Gate
	working = checked | Status
	// cause is for a fault that explains failures that `status` lists.
	cause = checked | StatusOnFailure
)

func anyNode(desired.Profile) bool        { return true }
func controlPlane(p desired.Profile) bool { return p.ControlPlane }
func worker(p desired.Profile) bool       { return p.Worker }

// table has each condition after those that it needs. The names are a public interface.
var table = []Condition{
	{Name: "kube-env", In: checked, Probe: probeKubeEnv},
	{Name: "kube-env edit", In: Check | Status, Applies: anyNode, Probe: probeEdit},
	{Name: "set-up", In: Check, Probe: probeSetUp},
	{Name: "cgroups", In: host, Probe: probeCgroups},
	{Name: "swap", In: host, Probe: probeSwap},
	{Name: "hosts file", In: host, Probe: probeHostsFile},
	{Name: "kernel modules", In: host, Probe: probeModules},
	{Name: "mounts", In: cause, Probe: probeMounts},
	{Name: "disk space", In: host | cause, Probe: probeDisks},
	{Name: "keys", In: cause, Applies: controlPlane, Needs: []string{"mounts"}, Probe: probeKeys},
	{Name: "clock", In: working, Applies: anyNode, Probe: probeClock},
	{Name: "authorities", In: host, Probe: probeCAs},
	{Name: "certificates", In: checked, Probe: probeCertificates},
	{Name: "routes", In: checked, Probe: probeRoutes},
	{Name: "forwarding", In: cause, Probe: probeForwarding},
	{Name: "firewall", In: cause, Probe: probeFirewall},
	{Name: "ranges", In: checked, Probe: probeRanges},
	{Name: "address", In: cause, Probe: probeAddress},
	{Name: "resolver", In: checked, Probe: probeResolver},
	{Name: "runtime", In: host, Probe: probeRuntime},
	{Name: "AppArmor", In: checked, Probe: probeAppArmor},
	{Name: "images", In: checked, Probe: probeImages, Repair: loadImages},
	{Name: "sandbox image", In: checked, Probe: probeSandboxImage},
	{Name: "CNI", In: host, Probe: probeCNI},
	{Name: "iptables", In: host, Probe: probeIptables},
	{Name: "manifests", In: checked, Probe: probeManifests},
	{Name: "names", In: checked, Probe: probeNames},

	{Name: "API servers", In: cause, Applies: worker, Needs: []string{"clock", "address"}, Probe: probeAPIServers},
	{Name: "etcd data", In: cause, Applies: func(p desired.Profile) bool { return p.OwnsEtcd }, Needs: []string{"mounts"}, Probe: probeDamage},
	{Name: "members", In: working, Applies: controlPlane, Needs: []string{"clock", "address", "firewall", "etcd data"}, Probe: probeMembers},
	{
		Name: "etcd writes", In: working | Started, Applies: controlPlane, Needs: []string{"mounts", "disk space", "keys", "etcd data", "members"},
		Probe: probeEtcd, Lenient: true,
	},
	{Name: "crash loops", In: checked, Applies: anyNode, Needs: []string{"etcd writes"}, Probe: probeCrashLoops},
	{
		Name: "servers", In: working, Applies: anyNode, Probe: probeServers,
		Needs: []string{"clock", "mounts", "disk space", "keys", "address", "runtime", "crash loops", "API servers", "etcd data", "members", "etcd writes"},
	},
	{Name: "Node", In: working | Started, Applies: anyNode, Needs: []string{"clock", "servers", "address", "CNI"}, Probe: probeNode},
	{Name: "trial pod", In: Started, Applies: anyNode, Probe: probeTrialPod},
	// This comes after the other waits of set-up, so that their time counts towards it.
	{Name: "steady servers", In: Started, Applies: anyNode, Probe: probeSteady},

	{Name: "kube-proxy's rights", In: checked, Applies: worker, Needs: []string{"clock"}, Probe: probeProxyRights},
	{Name: "serving certificate", In: cause, Applies: anyNode, Needs: []string{"clock", "address"}, Probe: probeServingCertificate},
	{
		Name: "built-ins", In: working | Ready, Applies: anyNode, Probe: probeBuiltins,
		Needs: []string{"servers", "etcd writes", "Node", "address", "forwarding", "firewall", "images", "kube-proxy's rights", "serving certificate"},
	},
	{
		Name: "kubelet access", In: working | Ready, Applies: controlPlane, Needs: []string{"servers", "Node", "address", "serving certificate"},
		Probe: probeKubelet, Lenient: true,
	},
	{Name: "other kubelets", In: Check | Status, Applies: controlPlane, Needs: []string{"servers", "address"}, Probe: probeOtherKubelets},
	{Name: "workers", In: Check | Status, Applies: controlPlane, Probe: probeLeftBehind},
	{
		Name: "pod traffic", In: working | Ready, Applies: anyNode, Needs: []string{"address", "forwarding", "firewall"},
		Probe: probeTraffic, Lenient: true,
	},
	{Name: "load balancers", In: Check, Applies: controlPlane, Needs: []string{"servers"}, Probe: probeLoadBalancers},
	{Name: "DNS settings", In: working, Applies: anyNode, Probe: probeDNSSettings},
	{Name: "new volumes", In: working, Applies: controlPlane, Needs: []string{"servers", "etcd writes", "pod traffic"}, Probe: probeNewVolumes},
	{Name: "volumes", In: cause, Applies: anyNode, Probe: probeVolumes},
	{Name: "your files", In: Check | Status, Applies: anyNode, Needs: []string{"servers", "etcd writes"}, Probe: probeSiteFiles},
	{
		Name: "product", In: Check | Status, Applies: controlPlane, Probe: probeProduct,
		Needs: []string{"servers", "etcd writes", "Node", "pod traffic", "new volumes", "volumes"},
	},
	{Name: "shutdown", In: Check, Applies: anyNode, Probe: probeShutdown},
	{Name: "monitor", In: Check | Status, Applies: anyNode, Probe: probeMonitor},
	{Name: "repairs", In: Check | Status, Applies: anyNode, Probe: probeRepairs},
	{Name: "Secrets", In: checked, Applies: controlPlane, Needs: []string{"keys"}, Probe: probeSecrets},
	{Name: "rotation", In: Check | Status, Applies: controlPlane, Needs: []string{"servers"}, Probe: probeRotation},
	{Name: "backups", In: checked, Probe: probeBackups},
}
