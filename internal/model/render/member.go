package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
)

// DefaultEtcdDataDir is that of ETCD_DATA_DIR.
const DefaultEtcdDataDir = "/var/lib/etcd"

// Member is what is known of a control plane whose etcd is open to others.
type Member struct {
	// InitialCluster is the flag of that name, on a node that has joined.
	InitialCluster string
	// Entry is a KUBERNETES_MASTER_NAME that names another member. It is used only to join.
	Entry string
	// Edited says that kube-env's ClusterKeys have changed since they were last applied. Only then do they
	// count, or control planes that disagree would undo each other's work at every boot.
	Edited bool
}

// PeerURL returns where the other members reach the etcd at this address.
func PeerURL(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, 2380).String() }

// ClientURL returns where another control plane asks the etcd at this address.
func ClientURL(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, 2379).String() }

// ClusterKeys returns, as one text, what a kube-env says of the cluster's settings.
func ClusterKeys(env *kubeenv.Env) string {
	// Members store this text, so a key that is not set must add nothing to it.
	podNetwork := builtin.PodNetworkKey.Name
	text := fmt.Sprintln(env.ServiceRanges, env.PodRanges, env.DNSDomain, env.DNSServers,
		env.Builtins.Given, env.Builtins.All, env.Builtins.Names, env.Cluster[podNetwork], env.APIServerHost, env.APIServerPort)
	for _, key := range slices.Sorted(maps.Keys(env.Cluster)) {
		if key != podNetwork {
			text += key + "=" + env.Cluster[key] + "\n"
		}
	}
	return text
}

// follows reports whether the node takes the cluster's settings as they are.
func (n *node) follows() bool {
	return !MakesCluster(&n.settings) || n.host.Member != nil && !n.host.Member.Edited
}

// joinPeers gives a member the cluster's values where its kube-env has none.
func (n *node) joinPeers() error {
	s, member, cluster := &n.settings, n.host.Member, n.host.Cluster
	if member == nil {
		return nil
	}
	if len(s.EtcdServers) > 0 {
		return errors.New("a control plane that joins, or is joined, by a token keeps the data in its own etcd; remove ETCD_SERVERS")
	}
	own := flaglist.Layer(n.spec[component.Etcd], s.Args[component.Etcd])
	for _, flag := range []string{
		"name", "advertise-client-urls", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-state",
	} {
		if own.Has(flag) {
			return fmt.Errorf("with several control planes, set-up chooses etcd's --%s; remove it from ETCD_ARGS and the spec's args", flag)
		}
	}
	if s.APIServerHost == member.Entry {
		s.APIServerHost = ""
	}
	if cluster == nil {
		return nil
	}
	if s.APIServerHost == "" {
		n.sharedAPIServer = cluster.APIServer
	}
	s.DNSDomain = cmp.Or(s.DNSDomain, cluster.Domain)
	s.ServiceRanges, s.PodRanges = orElse(s.ServiceRanges, cluster.ServiceRanges), orElse(s.PodRanges, cluster.PodRanges)
	s.DNSServers = orElse(s.DNSServers, cluster.DNSServers)
	return nil
}

func orElse[T any](own, theirs []T) []T {
	if len(own) > 0 {
		return own
	}
	return theirs
}

// followPeers is chooseBuiltins for a member whose kube-env asks for nothing new.
func (n *node) followPeers() error {
	s := &n.settings
	n.cluster = *cmp.Or(n.host.Cluster, &n.cluster)
	theirs := n.cluster.Differing(s.Cluster)
	if s.Builtins.Given && !s.Builtins.All && !slices.Equal(s.Builtins.Names, n.cluster.Builtins) {
		theirs = append(theirs, "KUBE_BUILTINS: "+builtin.Join(n.cluster.Builtins))
	}
	if len(theirs) > 0 && n.host.Cluster != nil {
		n.warnings = append(n.warnings, fmt.Sprintf("the cluster has `%s` from another control plane; "+
			"this node's values apply when you next change one of them", strings.Join(theirs, "` and `")))
	}
	return builtin.CheckOffered(n.release.Tag, n.release.Components, n.cluster.Builtins)
}

// memberFlags open etcd to the other control planes.
func (n *node) memberFlags() flaglist.List {
	s := &n.settings
	if n.host.Member == nil || !s.NodeIP.IsValid() {
		return nil
	}
	return flaglist.List{
		flaglist.New("advertise-client-urls", ClientURL(s.NodeIP)),
		flaglist.New("initial-advertise-peer-urls", PeerURL(s.NodeIP)),
		flaglist.New("initial-cluster", cmp.Or(n.host.Member.InitialCluster, s.NodeName+"="+PeerURL(s.NodeIP))),
		// On the first member too: if its data were lost, it would otherwise start an empty cluster.
		flaglist.New("initial-cluster-state", "existing"),
		flaglist.New("listen-client-urls", component.EtcdClientURL+","+ClientURL(s.NodeIP)),
		flaglist.New("listen-peer-urls", PeerURL(s.NodeIP)),
		flaglist.New("name", s.NodeName),
	}
}

// amongPeers spares a member's API server the restarts that would not bring a quorum back.
func (n *node) amongPeers(c component.Component) component.Component {
	if n.host.Member != nil && c.Name == component.APIServer {
		server := *c.Server
		server.Health.Live += "?exclude=etcd"
		c.Server = &server
	}
	return c
}
