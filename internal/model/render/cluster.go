package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/kubeenv"
)

// MakesCluster reports whether a node's kube-env gives the cluster its settings. Other nodes read them there.
func MakesCluster(env *kubeenv.Env) bool {
	return env.ControlPlane && (env.Mode != kubeenv.Kubeadm || env.JoinToken == "")
}

// followCluster gives a joining node the cluster's values, over its own.
func (n *node) followCluster() error {
	s, cluster := &n.settings, n.host.Cluster
	if cluster == nil || !n.follows() {
		return nil
	}
	for _, each := range [][3]string{
		{"SERVICE_CLUSTER_IP_RANGE", Join(s.ServiceRanges), Join(cluster.ServiceRanges)},
		{"CLUSTER_IP_RANGE", Join(s.PodRanges), Join(cluster.PodRanges)},
		{"DNS_DOMAIN", s.DNSDomain, cluster.Domain},
	} {
		if key, own, theirs := each[0], each[1], each[2]; own != "" && own != theirs {
			n.warnings = append(n.warnings, fmt.Sprintf("%s is %s here, but the cluster's is %s, which counts; "+
				"remove it from this node's kube-env", key, own, theirs))
		}
	}
	s.ServiceRanges, s.PodRanges, s.DNSDomain = cluster.ServiceRanges, cluster.PodRanges, cluster.Domain
	// A node may have a DNS cache of its own.
	if len(s.DNSServers) == 0 {
		s.DNSServers = cluster.DNSServers
	}
	return nil
}

// chooseBuiltins decides the cluster's settings. An upgrade turns nothing on, and nothing off.
func (n *node) chooseBuiltins() error {
	s, was := &n.settings, cmp.Or(n.host.Cluster, &builtin.Settings{})
	n.cluster = builtin.Settings{
		ServiceRanges: s.ServiceRanges, PodRanges: s.PodRanges, Domain: s.DNSDomain, DNSServers: s.DNSServers,
		Builtins: was.Builtins, PodNetwork: cmp.Or(was.PodNetwork, builtin.VXLAN), Values: was.Values,
		APIServer: cmp.Or(n.sharedAPIServer, apiServer(s)),
	}
	// Each control plane of this release approves the kubelets' requests.
	defer func() {
		n.cluster.SignsKubelets = n.cluster.SignsKubelets || MakesCluster(s) && !n.host.Kubelets.NoCAKey
	}()
	if n.host.Member != nil && n.follows() {
		return n.followPeers()
	}
	if !MakesCluster(s) {
		n.warnOfClusterKeys()
		n.cluster = *cmp.Or(n.host.Cluster, &n.cluster)
		return nil
	}
	n.cluster = n.cluster.With(s.Cluster)
	in := builtin.Situation{Was: *was, NewCluster: n.host.NewCluster, Tag: n.release.Tag, Components: n.release.Components, NoBridge: s.NoBridge}
	for _, platform := range n.release.Platforms {
		for _, image := range platform.ExtraImages {
			in.ExtraImages = append(in.ExtraImages, image.Tags...)
		}
	}
	warnings, err := n.cluster.Choose(s.Builtins, in)
	n.warnings = append(n.warnings, warnings...)
	return err
}

func (n *node) warnOfClusterKeys() {
	keys := slices.Sorted(maps.Keys(n.settings.Cluster))
	if n.settings.Builtins.Given {
		keys = append(keys, "KUBE_BUILTINS")
	}
	for _, key := range keys {
		n.warnings = append(n.warnings, key+" is cluster-wide, and is ignored on this node; set it on a control plane")
	}
}

func (n *node) addDNSUpstream(plan *Plan) error {
	if n.cluster.Has(builtin.DNS) {
		plan.add(File{Path: builtin.UpstreamFile, Mode: 0o644, Data: []byte(n.cluster.Upstream(n.host.Resolvers)), Kind: Watched},
			"To ask other servers, name them in the host's resolv.conf.")
	}
	return nil
}
