// Package kubeadm writes kubeadm's configuration from a node's plan, and runs the linked kubeadm.
package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
)

// ConfigFile is for `kubeadm init --config` or `kubeadm join --config`.
const ConfigFile = component.ConfigDir + "/kubeadm.yaml"

const heading = "# Written from kube-env by `hyperkube node configure`, which overwrites it. To change more, edit a copy.\n"

// Run runs the linked kubeadm with this configuration, and returns its stdout.
func Run(ctx context.Context, m *machine.Machine, config []byte, arguments ...string) (string, error) {
	return m.RunComponent(ctx, bytes.NewReader(config),
		slices.Concat([]string{component.Kubeadm}, arguments, []string{"--config=/dev/stdin"})...)
}

// Config makes the configurations of one node.
type Config struct {
	Release      *releaseinfo.Release
	Plan         *render.Plan
	CgroupDriver string
}

// ForPhases returns what the phases that make certificates in dir need.
func (c Config) ForPhases(dir string) ([]byte, error) {
	cluster := c.cluster()
	cluster.CertificatesDir = dir
	return documents(c.init(), cluster)
}

// ForInit returns the whole configuration of `kubeadm init`, and what it cannot express.
func (c Config) ForInit() (data []byte, warnings []string, err error) {
	cluster := c.cluster()
	flags := map[string]flaglist.List{}
	for _, each := range component.Servers() {
		spec, err := flaglist.Parse(c.Release.Args[each.Name])
		if err != nil {
			return nil, nil, err
		}
		flags[each.Name] = flaglist.Layer(spec, c.Plan.Settings.Args[each.Name])
	}
	kubelet := c.kubelet(flags[component.Kubelet])
	// In the file that kubeadm hands to every node, so that it holds whatever set that node up.
	if own, _ := c.Plan.Server(component.Kubelet); render.RequestsCertificate(own.Flags) &&
		!render.SignsWithOtherCA(flags[component.ControllerManager]) {
		kubelet.ServerTLSBootstrap = true
		flags[component.APIServer] = flaglist.Layer(
			flaglist.List{flaglist.New(render.VerifyKubeletsFlag, component.CAFile)}, flags[component.APIServer])
	}
	cluster.APIServer.ExtraArgs = extraArgs(flags[component.APIServer])
	cluster.Scheduler.ExtraArgs = extraArgs(flags[component.Scheduler])
	cluster.ControllerManager.ExtraArgs = extraArgs(flaglist.Layer(
		flaglist.List{flaglist.New("flex-volume-plugin-dir", component.VolumePluginDir)}, flags[component.ControllerManager]))
	for _, variable := range render.PodEnvironment(c.Plan.ProxyEnvironment()) {
		name, value, _ := strings.Cut(variable, "=")
		cluster.APIServer.ExtraEnvs = append(cluster.APIServer.ExtraEnvs, arg{name, strings.ReplaceAll(value, "$", "$$")})
	}
	cluster.ControllerManager.ExtraEnvs = cluster.APIServer.ExtraEnvs
	if cluster.Etcd.Local != nil {
		cluster.Etcd.Local.ExtraArgs = extraArgs(flags[component.Etcd])
	}
	proxy, warnings := c.proxy(flags[component.Proxy])
	data, err = documents(c.init(), cluster, kubelet, proxy)
	return data, warnings, err
}

// ForJoin returns the configuration of `kubeadm join`, which holds the token.
func (c Config) ForJoin(bootstrapToken, caHash string) ([]byte, error) {
	first := c.init()
	join := joinConfiguration{typeMeta: typeMeta{apiVersion, "JoinConfiguration"}, NodeRegistration: first.NodeRegistration}
	discovery := &join.Discovery.BootstrapToken
	discovery.APIServerEndpoint, discovery.Token, discovery.CACertHashes = c.Plan.APIServer(), bootstrapToken, []string{"sha256:" + caHash}
	if c.Plan.Settings.ControlPlane {
		join.ControlPlane = &joinAsServer{first.LocalAPIEndpoint}
	}
	return documents(join)
}

func (c Config) init() initConfiguration {
	s := &c.Plan.Settings
	return initConfiguration{
		typeMeta:         typeMeta{apiVersion, "InitConfiguration"},
		LocalAPIEndpoint: endpoint{s.NodeIP.String(), c.Plan.ListenPort()},
		NodeRegistration: registration{Name: s.NodeName, CRISocket: s.RuntimeEndpoint, Taints: []struct{}{}},
	}
}

func (c Config) cluster() clusterConfiguration {
	s := &c.Plan.Settings
	cluster := clusterConfiguration{
		typeMeta: typeMeta{apiVersion, "ClusterConfiguration"},
		// Without a version, kubeadm asks the internet for one.
		KubernetesVersion: c.Release.Version, ImageRepository: s.Registry, ControlPlaneEndpoint: c.Plan.APIServer(),
		CertificatesDir: component.PKIDir, EncryptionAlgorithm: "ECDSA-P256",
		APIServer: server{CertSANs: ServerNames(c.Plan)},
		DNS:       addon{Disabled: true}, Proxy: addon{Disabled: !c.Release.Has(component.Proxy)},
	}
	networking := &cluster.Networking
	networking.ServiceSubnet, networking.PodSubnet, networking.DNSDomain =
		render.Join(s.ServiceRanges), render.Join(s.PodRanges), s.DNSDomain
	if len(s.EtcdServers) > 0 {
		cluster.Etcd.External = &externalEtcd{s.EtcdServers, s.EtcdCAFile, s.EtcdCertFile, s.EtcdKeyFile}
	} else {
		cluster.Etcd.Local = &localEtcd{DataDir: s.EtcdDataDir, PeerCertSANs: FormerPeerNames(c.Plan)}
	}
	return cluster
}

// ServerNames returns the names and addresses that the API server's certificate must cover.
func ServerNames(plan *render.Plan) []string {
	s := &plan.Settings
	names := append([]string{
		"localhost", "127.0.0.1", s.NodeName, s.NodeIP.String(), s.APIServerHost,
		s.ServiceRanges[0].Masked().Addr().Next().String(), "kubernetes.default.svc." + s.DNSDomain,
	}, s.ExtraSANs...)
	if apiServer, ok := plan.Server(component.APIServer); ok {
		names = append(names, apiServer.Health.Host)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FormerPeerNames returns the addresses at which other members of etcd may still look for this one, after a move.
func FormerPeerNames(plan *render.Plan) (names []string) {
	for _, former := range plan.FormerIPs {
		if plan.HasPeers {
			names = append(names, former.String())
		}
	}
	return names
}

func extraArgs(flags flaglist.List) (extra []arg) {
	for _, flag := range flags {
		value := flag.Value
		if !flag.HasValue {
			value = "true"
		}
		extra = append(extra, arg{flag.Name, value})
	}
	return extra
}

func (c Config) kubelet(flags flaglist.List) kubeletConfiguration {
	driver, _ := flags.Lookup("cgroup-driver")
	kubelet := kubeletConfiguration{
		typeMeta:     typeMeta{"kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"},
		CgroupDriver: cmp.Or(driver, c.CgroupDriver, "systemd"), VolumePluginDir: component.VolumePluginDir, Reserve: c.Plan.Reserve,
	}
	if value, _ := flags.Lookup("fail-cgroupv1"); value == "false" {
		kubelet.FailCgroupV1 = new(bool)
	}
	for _, address := range c.Plan.Settings.DNSServers {
		kubelet.ClusterDNS = append(kubelet.ClusterDNS, address.String())
	}
	return kubelet
}

// proxy turns flags into settings, since kubeadm gives kube-proxy only a file.
func (c Config) proxy(flags flaglist.List) (proxy proxyConfiguration, warnings []string) {
	proxy.typeMeta = typeMeta{"kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration"}
	proxy.Mode = c.Plan.Settings.ProxyMode
	for _, flag := range flags {
		number, notNumber := strconv.Atoi(flag.Value)
		switch {
		case flag.Name == "proxy-mode" || flag.Name == "cluster-cidr":
			// The plan's settings have taken these in.
		case flag.Name == "metrics-bind-address":
			proxy.MetricsBindAddress = flag.Value
		case flag.Name == "nodeport-addresses":
			proxy.NodePortAddresses = append(proxy.NodePortAddresses, strings.Split(flag.Value, ",")...)
		case flag.Name == "conntrack-max-per-core" && notNumber == nil:
			proxy.Conntrack.MaxPerCore = &number
		case flag.Name == "conntrack-min" && notNumber == nil:
			proxy.Conntrack.Min = &number
		default:
			warnings = append(warnings, fmt.Sprintf("kube-proxy's --%s is left out of %s; "+
				"add its setting to a copy of that file", flag.Name, ConfigFile))
		}
	}
	return proxy, warnings
}

func documents(objects ...any) ([]byte, error) {
	text := []byte(heading)
	for i, object := range objects {
		data, err := yaml.Marshal(object)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, "---\n"...)
		}
		text = append(text, data...)
	}
	return text, nil
}
