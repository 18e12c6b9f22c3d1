package render

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
)

// node is a release, a kube-env and a host, reconciled.
type node struct {
	release *releaseinfo.Release
	// spec holds the release's flags by component.
	spec     map[string]flaglist.List
	host     Host
	settings kubeenv.Env
	cluster  builtin.Settings
	secrets  Secrets
	warnings []string
	// portable marks the stand-in for any node, of whose cluster nothing is known.
	portable bool
	// sharedAPIServer is the cluster's address, on a member whose kube-env names none.
	sharedAPIServer string
}

// binding ties a kube-env key to the flags that say the same. Certificates, the kubelet's file and
// other components depend on these values, so a flag for one component counts for all of them.
type binding struct {
	key, flag  string
	components []string
	// text returns the setting as the flag's value, or "" if it is not set.
	text func(*kubeenv.Env) string
}

var bindings = []binding{
	{"SERVICE_CLUSTER_IP_RANGE", "service-cluster-ip-range", []string{component.APIServer, component.ControllerManager},
		func(e *kubeenv.Env) string { return Join(e.ServiceRanges) }},
	{"CLUSTER_IP_RANGE", "cluster-cidr", []string{component.ControllerManager, component.Proxy},
		func(e *kubeenv.Env) string { return Join(e.PodRanges) }},
	{"DNS_SERVER_IP", "cluster-dns", []string{component.Kubelet}, func(e *kubeenv.Env) string { return Join(e.DNSServers) }},
	{"DNS_DOMAIN", "cluster-domain", []string{component.Kubelet}, func(e *kubeenv.Env) string { return e.DNSDomain }},
	{"CONTAINER_RUNTIME_ENDPOINT", "container-runtime-endpoint", []string{component.Kubelet},
		func(e *kubeenv.Env) string { return e.RuntimeEndpoint }},
	{"ETCD_SERVERS", "etcd-servers", []string{component.APIServer},
		func(e *kubeenv.Env) string { return strings.Join(e.EtcdServers, ",") }},
	{"ETCD_CA_FILE", "etcd-cafile", []string{component.APIServer}, func(e *kubeenv.Env) string { return e.EtcdCAFile }},
	{"ETCD_CERT_FILE", "etcd-certfile", []string{component.APIServer}, func(e *kubeenv.Env) string { return e.EtcdCertFile }},
	{"ETCD_KEY_FILE", "etcd-keyfile", []string{component.APIServer}, func(e *kubeenv.Env) string { return e.EtcdKeyFile }},
	{"ETCD_DATA_DIR", "data-dir", []string{component.Etcd}, func(e *kubeenv.Env) string { return e.EtcdDataDir }},
}

// Join returns addresses or ranges as flags and kubeadm take them: separated by commas.
func Join[T fmt.Stringer](items []T) string { return strings.Join(texts(items), ",") }

func texts[T fmt.Stringer](items []T) []string {
	var out []string
	for _, item := range items {
		out = append(out, item.String())
	}
	return out
}

// anyNode returns the settings that the units and manifests in a release folder are made for.
func anyNode(release *releaseinfo.Release) (*node, error) {
	n, err := newNode(release, &kubeenv.Env{ControlPlane: true}, Host{})
	if err != nil {
		return nil, err
	}
	n.portable = true
	return n, nil
}

func newNode(release *releaseinfo.Release, env *kubeenv.Env, host Host) (*node, error) {
	spec, err := specFlags(release)
	if err != nil {
		return nil, err
	}
	n := &node{release: release, spec: spec, host: host, settings: *env}
	for _, step := range []func() error{
		n.adoptFlags, n.keepWhatWasMade, n.followCluster, n.joinPeers, n.followMove, n.resolveIdentity, n.fillDefaults, n.checkNetworks,
		n.chooseBuiltins, n.chooseSecrets, n.checkHardening,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// adoptFlags ranks the ways to give a bound setting: a flag in kube-env, its key, a flag in the spec.
func (n *node) adoptFlags() error {
	for _, b := range bindings {
		source, flags := "kube-env", n.settings.Args
		if !slices.ContainsFunc(b.components, func(name string) bool { return flags[name].Has(b.flag) }) {
			if b.text(&n.settings) != "" {
				continue
			}
			source, flags = "the spec's args", n.spec
		}
		adopted := ""
		for _, name := range b.components {
			value, _ := flags[name].Lookup(b.flag)
			if value == "" {
				continue
			}
			if err := n.settings.Set(b.key, value); err != nil {
				return fmt.Errorf("%s: %s --%s: %w", source, name, b.flag, err)
			}
			if adopted != "" && adopted != b.text(&n.settings) {
				return fmt.Errorf("%s: --%s differs between %s; remove the flags and set %s in kube-env",
					source, b.flag, strings.Join(b.components, " and "), b.key)
			}
			adopted = b.text(&n.settings)
		}
	}
	return nil
}

func (n *node) fillDefaults() error {
	s := &n.settings
	s.Mode = cmp.Or(s.Mode, kubeenv.Pods)
	s.Registry = cmp.Or(s.Registry, n.release.Registry)
	s.DNSDomain = cmp.Or(s.DNSDomain, "cluster.local")
	s.EtcdDataDir = cmp.Or(s.EtcdDataDir, DefaultEtcdDataDir)
	s.RuntimeEndpoint = cmp.Or(s.RuntimeEndpoint, n.host.RuntimeEndpoint, "unix:///run/containerd/containerd.sock")
	s.ProxyMode = n.ranked(component.Proxy, "proxy-mode", s.ProxyMode, "iptables")
	n.fillRanges()
	if len(s.DNSServers) == 0 {
		ip := builtin.TenthAddress(s.ServiceRanges[0])
		if !s.ServiceRanges[0].Contains(ip) {
			return fmt.Errorf("SERVICE_CLUSTER_IP_RANGE %s is too small to hold the DNS server at its tenth address; "+
				"widen it", s.ServiceRanges[0])
		}
		s.DNSServers = []netip.Addr{ip}
	}
	if (s.EtcdCertFile == "") != (s.EtcdKeyFile == "") {
		return errors.New("ETCD_CERT_FILE and ETCD_KEY_FILE go together; set both or neither")
	}
	if s.APIServerHost == "" && s.ControlPlane {
		s.APIServerPort = listenPort(s)
	}
	if s.APIServerPort == 0 {
		port, err := strconv.ParseUint(n.ranked(component.APIServer, "secure-port", "", "6443"), 0, 16)
		if err != nil || port == 0 {
			return errors.New("kube-apiserver --secure-port must be a port from 1 to 65535")
		}
		s.APIServerPort = int(port)
	}
	switch {
	case s.APIServerHost != "":
	case s.ControlPlane && s.NodeIP.IsValid():
		s.APIServerHost = s.NodeIP.String()
	case !s.ControlPlane && s.Mode != kubeenv.Kubeadm:
		return errors.New("a worker needs KUBERNETES_MASTER_NAME, the API server's host or host:port; " +
			"for a control-plane node set KUBERNETES_MASTER to true")
	}
	return nil
}

// ranked returns a flag's value in kube-env, else its key's, else its value in the spec, else a default.
func (n *node) ranked(name, flag, key, fallback string) string {
	fromEnv, _ := n.settings.Args[name].Lookup(flag)
	fromSpec, _ := n.spec[name].Lookup(flag)
	return cmp.Or(fromEnv, key, fromSpec, fallback)
}

func (n *node) checkNetworks() error {
	s := &n.settings
	for _, services := range s.ServiceRanges {
		for _, pods := range s.PodRanges {
			if services.Overlaps(pods) {
				return fmt.Errorf("SERVICE_CLUSTER_IP_RANGE %s overlaps CLUSTER_IP_RANGE %s; move one of them", services, pods)
			}
		}
	}
	if s.ControlPlane && s.NodeIP.IsValid() && s.NodeIP.Is4() != s.ServiceRanges[0].Addr().Is4() {
		return fmt.Errorf("the node's address %s and the first Service range %s are of different IP families, "+
			"which the API server refuses; set NODE_IP, or SERVICE_CLUSTER_IP_RANGE and CLUSTER_IP_RANGE",
			s.NodeIP, s.ServiceRanges[0])
	}
	return nil
}
