package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
)

// specFlags parses the release's args.
func specFlags(release *releaseinfo.Release) (map[string]flaglist.List, error) {
	spec := map[string]flaglist.List{}
	for _, name := range slices.Sorted(maps.Keys(release.Args)) {
		c, err := findRow(release, name)
		if err != nil {
			return nil, fmt.Errorf("args: %w", err)
		}
		if c.Server == nil {
			return nil, fmt.Errorf("args: %s is not a server, so nothing would pass it these flags; remove them", c.Name)
		}
		if spec[c.Name], err = flaglist.Parse(release.Args[name]); err != nil {
			return nil, fmt.Errorf("args: %s: %w", c.Name, err)
		}
	}
	return spec, checkNoIdentity(spec)
}

// displaces maps flags to the defaults that a server refuses to have beside them.
var displaces = map[string][]string{
	"authorization-config":             {"authorization-mode"},
	"admission-control":                {"enable-admission-plugins"},
	"service-account-signing-endpoint": {"service-account-signing-key-file", "service-account-key-file"},
}

// flags returns a server's command line: the defaults, then the spec, then kube-env's keys and flags.
func (n *node) flags(c component.Component) flaglist.List {
	spec, own := n.spec[c.Name], n.settings.Args[c.Name]
	defaults := c.Server.Flags
	for flag, displaced := range displaces {
		if spec.Has(flag) || own.Has(flag) {
			defaults = defaults.Without(displaced...)
		}
	}
	keys := n.settingFlags(c.Name)
	for _, b := range bindings {
		// The kubelet's settings are in its file, over which a flag from the spec would win.
		if slices.Contains(b.components, c.Name) && spec.Has(b.flag) && !keys.Has(b.flag) && b.text(&n.settings) != "" {
			keys = append(keys, flaglist.New(b.flag, b.text(&n.settings)))
		}
	}
	return flaglist.Layer(defaults, n.derivedDefaults(c.Name), n.hardeningFlags(c.Name), spec, keys, own)
}

// derivedDefaults follow from the settings, and give way to the spec.
func (n *node) derivedDefaults(name string) flaglist.List {
	s := &n.settings
	var flags flaglist.List
	switch name {
	case component.APIServer:
		flags = flaglist.List{flaglist.New("service-account-issuer", "https://kubernetes.default.svc."+s.DNSDomain)}
	case component.Kubelet:
		// The kubelet refuses the first flag unless this default of the second is spelled out.
		if n.spec[name].Has("system-cgroups") || s.Args[name].Has("system-cgroups") {
			flags = flaglist.List{flaglist.New("cgroup-root", "/")}
		}
		// kubeadm gives every kubelet the same file.
		if s.Mode == kubeenv.Kubeadm && n.host.NoResolvConf {
			flags = append(flags, flaglist.New("resolv-conf", ""))
		}
	case component.Etcd:
		// A new etcd makes its IDs of this and its peer URL, which on every machine is the same one on loopback.
		// Members that the operator lists must all have one token.
		own := n.ownFlags(name)
		if s.NodeName != "" && !own.Has("initial-cluster") && !own.Has("listen-peer-urls") {
			flags = flaglist.List{flaglist.New("initial-cluster-token", s.NodeName)}
		}
	case component.ControllerManager:
		// The controller gives each node a /24 or a /64, and refuses a range that is smaller than that.
		for _, pods := range s.PodRanges {
			flag, size := "node-cidr-mask-size-ipv4", 24
			if pods.Addr().Is6() {
				flag, size = "node-cidr-mask-size-ipv6", 64
			}
			if pods.Bits() > size && !n.spec[name].Has("node-cidr-mask-size") && !s.Args[name].Has("node-cidr-mask-size") {
				flags = append(flags, flaglist.New(flag, strconv.Itoa(pods.Bits())))
			}
		}
	}
	if name == component.ControllerManager && n.host.SeveralCAs {
		flags = append(flags, flaglist.New("cluster-signing-cert-file", component.SigningCAFile))
	}
	if name == component.Etcd {
		flags = append(flags, n.memberFlags()...)
	}
	return slices.Concat(flags, n.loneFlags(name), n.servingFlags(name))
}

// settingFlags carry the settings, which already take the spec into account.
func (n *node) settingFlags(name string) flaglist.List {
	s := &n.settings
	var flags flaglist.List
	add := func(flag, value string) {
		if value != "" {
			flags = append(flags, flaglist.New(flag, value))
		}
	}
	ip := ""
	if s.NodeIP.IsValid() {
		ip = s.NodeIP.String()
	}
	switch name {
	case component.APIServer:
		add("advertise-address", ip)
		add("secure-port", strconv.Itoa(listenPort(s)))
		add("service-cluster-ip-range", Join(s.ServiceRanges))
		servers, ca, cert, key := strings.Join(s.EtcdServers, ","), s.EtcdCAFile, s.EtcdCertFile, s.EtcdKeyFile
		if servers == "" {
			servers = component.EtcdClientURL
			ca = cmp.Or(ca, component.PKIDir+"/etcd/ca.crt")
			cert = cmp.Or(cert, component.PKIDir+"/apiserver-etcd-client.crt")
			key = cmp.Or(key, component.PKIDir+"/apiserver-etcd-client.key")
		}
		add("etcd-servers", servers)
		add("etcd-cafile", ca)
		add("etcd-certfile", cert)
		add("etcd-keyfile", key)
		if n.secrets != NoKey {
			add(EncryptionFlag, component.EncryptionFile)
		}
	case component.ControllerManager:
		add("cluster-cidr", Join(s.PodRanges))
		add("service-cluster-ip-range", Join(s.ServiceRanges))
	case component.Proxy:
		add("cluster-cidr", Join(s.PodRanges))
		add("proxy-mode", s.ProxyMode)
		add(nodeName.proxyFlag, s.NodeName)
		add(nodeAddress.proxyFlag, ip)
	case component.Kubelet:
		add(nodeName.kubeletFlag, s.NodeName)
		add(nodeAddress.kubeletFlag, ip)
	case component.Etcd:
		add("data-dir", s.EtcdDataDir)
	}
	return flags
}
