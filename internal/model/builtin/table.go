package builtin

// The built-ins that other code refers to.
const (
	DNS          Name = "dns"
	Network      Name = "network"
	Policy       Name = "policy"
	Storage      Name = "storage"
	Metrics      Name = "metrics"
	LoadBalancer Name = "loadbalancer"
)

// Row is all that the rest of the program knows about a built-in.
type Row struct {
	Name Name
	// Component is the one that a release must have for it.
	Component string
	// Default says in which clusters it is on without being named in KUBE_BUILTINS.
	Default Default
	// NeedsBridge says that it works only on our own pod network.
	NeedsBridge bool
	// Objects returns its objects, each after those that it needs. Two rows may return the same ones. It may be nil.
	Objects func(Settings) []Object
	// Namespace and Workload name its DaemonSet or Deployment, if it has one.
	Namespace, Workload string
	// OnePerCluster says that the workload is a Deployment, which only a control plane can judge.
	OnePerCluster bool
	// ReadyURL answers 200 on each node once the built-in works there. Without one it is ready when a pod of its
	// workload is, unless package condition has a better probe.
	ReadyURL string
}

// Default says when a built-in is on without being named.
type Default int

const (
	// InNewClusters is the usual choice: an upgrade turns no feature on.
	InNewClusters Default = iota
	// AlsoAfterUpgrade is for a built-in that fixes an unsafe default.
	AlsoAfterUpgrade
	// OnlyIfNamed leaves it out of new clusters and of `all`.
	OnlyIfNamed
)

// table has the built-ins in the order in which they are shown.
func table() []Row {
	return []Row{
		{Name: DNS, Component: "coredns", Objects: dns, Namespace: system, Workload: DNSName},
		{
			Name: Network, Component: "bridge", NeedsBridge: true, Objects: network,
			Namespace: system, Workload: AgentName, ReadyURL: AgentReady(Network),
		},
		{
			Name: Policy, Component: "bridge", NeedsBridge: true, Objects: network,
			Namespace: system, Workload: AgentName, ReadyURL: AgentReady(Policy),
		},
		{Name: Storage, Component: "local-path-provisioner", Objects: storage, Namespace: StorageName, Workload: StorageName, OnePerCluster: true},
		{Name: Metrics, Component: "metrics-server", Objects: metrics, Namespace: system, Workload: MetricsName, OnePerCluster: true},
		// It has no pod: each node's monitor runs it.
		{Name: LoadBalancer, Component: "kube-proxy"},
	}
}
