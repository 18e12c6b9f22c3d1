package desired

import (
	"cmp"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Made returns what the cluster on this control-plane node was made with, or nil while there is none.
// Where kubeadm or an earlier release made it, that is read from what the node runs.
func Made(m *machine.Machine) (*state.Cluster, error) {
	node, err := state.ReadIfAny(m)
	if err != nil || node == nil || !node.ControlPlane {
		return nil, err
	}
	if recorded, err := state.ReadCluster(m); err != nil || recorded != nil {
		return recorded, err
	}
	owned, err := state.ReadOwned(m)
	neverRan := node.RunsEtcd() && !m.Exists(path.Join(node.EtcdDataDir, "member"))
	if err != nil || neverRan || !owned.Unlisted && !ProfileOf(node).ByKubeadm {
		return nil, err
	}
	running := clusterOf(m, m.Text(component.KubeletConfigFile), func(name string) flaglist.List { return state.ServerFlags(m, name) })
	if running.ServiceRanges == "" {
		return nil, nil
	}
	if node.EtcdDataDir != "" && strings.Contains(running.EtcdServers, "127.0.0.1") {
		running.EtcdServers = ""
	}
	return &running, nil
}

// Cluster returns what a plan would make a cluster with, and where its own etcd would keep the data.
// The operator's files count too, since a unit reads them after ours.
func Cluster(m *machine.Machine, plan *render.Plan) (cluster state.Cluster, etcdDataDir string) {
	s := &plan.Settings
	flags := func(name string) flaglist.List {
		server, runs := plan.Server(name)
		switch {
		case !runs:
			return s.Args[name]
		case server.Unit == "":
			return server.Flags
		}
		return flaglist.Layer(server.Flags, state.UnitFlags(m, name, false))
	}
	cluster = clusterOf(m, "clusterDomain: "+s.DNSDomain, flags)
	cluster.ServiceRanges = cmp.Or(cluster.ServiceRanges, render.Join(s.ServiceRanges))
	cluster.PodRanges = cmp.Or(cluster.PodRanges, render.Join(s.PodRanges))
	if cluster.EtcdServers == component.EtcdClientURL && len(s.EtcdServers) == 0 {
		cluster.EtcdServers = ""
	}
	cluster.EtcdServers = cmp.Or(cluster.EtcdServers, strings.Join(s.EtcdServers, ","))
	etcdDataDir, _ = flags(component.Etcd).Lookup("data-dir")
	return cluster, cmp.Or(etcdDataDir, s.EtcdDataDir)
}

func clusterOf(m *machine.Machine, kubeletConfig string, flags func(server string) flaglist.List) state.Cluster {
	value := func(name, flag string) string {
		value, _ := flags(name).Lookup(flag)
		return value
	}
	var kubelet struct{ ClusterDomain string }
	// A file that is not YAML stops the kubelet, which then says why.
	_ = yaml.Unmarshal([]byte(kubeletConfig), &kubelet)
	for _, dropIn := range m.Glob(component.KubeletDropInDir + "/*.conf") {
		_ = yaml.Unmarshal([]byte(m.Text(dropIn)), &kubelet)
	}
	return state.Cluster{
		ServiceRanges: value(component.APIServer, "service-cluster-ip-range"),
		PodRanges:     value(component.ControllerManager, "cluster-cidr"),
		Domain:        strings.TrimSuffix(strings.ToLower(cmp.Or(value(component.Kubelet, "cluster-domain"), kubelet.ClusterDomain)), "."),
		EtcdServers:   value(component.APIServer, "etcd-servers"),
		EtcdPrefix:    path.Join("/", cmp.Or(value(component.APIServer, "etcd-prefix"), "registry")),
	}
}
