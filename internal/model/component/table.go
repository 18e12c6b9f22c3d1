package component

// Known returns the default rows, and then those that a release has only if its spec needs or lists them.
func Known() []Component {
	return append(All(), Component{Name: Helm, Bundled: true, Summary: "Installs and upgrades charts"})
}

// All returns the rows of a default release, in the order in which they are shown.
func All() []Component {
	server, node, client := []string{"server"}, []string{"server", "node"}, []string{"server", "node", "client"}
	return []Component{
		{
			Name: APIServer, Short: "apiserver", Entry: "apiserver", Summary: "Serves the Kubernetes API",
			HasImage: true, HostLink: true, Tarballs: server, Server: apiServer(),
		},
		{
			Name: ControllerManager, Short: "controller-manager", Entry: "controllermanager",
			Summary:  "Runs the core controllers",
			HasImage: true, HostLink: true, Tarballs: server, Server: controllerManager(),
		},
		{
			Name: Scheduler, Short: "scheduler", Entry: "scheduler", Summary: "Assigns pods to nodes",
			HasImage: true, HostLink: true, Tarballs: server, Server: scheduler(),
		},
		{
			Name: Proxy, Short: "proxy", Entry: "proxy", Summary: "Routes Service traffic on a node",
			HasImage: true, HostLink: true, Tarballs: node, Server: proxy(),
		},
		{
			Name: Kubelet, Entry: "kubelet", Summary: "Runs a node's pods",
			HostLink: true, Tarballs: node, Server: kubelet(),
		},
		{
			Name: Kubectl, Entry: "kubectl", Summary: "Controls a cluster from the command line",
			HostLink: true, Tarballs: client,
		},
		{
			Name: Kubeadm, Entry: "kubeadm", Summary: "Bootstraps a cluster",
			HostLink: true, Tarballs: node,
		},
		{
			Name: Etcd, Entry: "etcd", Summary: "Stores the cluster's data",
			HasImage: true, HostLink: true, Tarballs: server, Server: etcd(),
		},
		{Name: CoreDNS, Bundled: true, Summary: "Answers the cluster's DNS"},
		{Name: MetricsServer, Bundled: true, Summary: "Serves the use of nodes and pods"},
		{Name: LocalPath, Bundled: true, Summary: "Makes volumes from a node's folders"},
		{Name: Crictl, Bundled: true, Summary: "Inspects a node's container runtime"},
		{Name: Etcdctl, Bundled: true, Summary: "Controls a running etcd"},
		{Name: Etcdutl, Bundled: true, Summary: "Works on etcd's files and snapshots"},
		{Name: CNIBridge, Bundled: true, CNIPlugin: true, Summary: "CNI plugin: joins a pod to a bridge"},
		{Name: CNILoopback, Bundled: true, CNIPlugin: true, Summary: "CNI plugin: brings a pod's loopback up"},
		{Name: CNIHostLocal, Bundled: true, CNIPlugin: true, Summary: "CNI plugin: gives a pod its address"},
		{Name: CNIPortMap, Bundled: true, CNIPlugin: true, Summary: "CNI plugin: forwards a pod's host ports"},
	}
}
