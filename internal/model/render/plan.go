// Package render makes a release's units and manifests, and the files of one node from its kube-env.
// It reads neither the host nor the clock: the same arguments give the same bytes.
package render

import (
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/systemd"
)

// Host is what is known of the machine. It fills what kube-env leaves out, and any field may be zero:
// the kubelet then finds the node's name and address, and kube-proxy follows it.
type Host struct {
	Name string
	IP   netip.Addr
	// FormerIPs are addresses that the node has had, and that the machine has lost.
	FormerIPs []netip.Addr
	// RuntimeEndpoint is the CRI socket (default: containerd's).
	RuntimeEndpoint string
	// CgroupDriver is the runtime's, for one that cannot tell the kubelet itself (default: systemd).
	CgroupDriver string
	// ResolvConf is the resolver file for pods, where /etc/resolv.conf names a stub on loopback.
	ResolvConf string
	// NoResolvConf says that there is none, without which a kubelet starts no pod unless it is told.
	NoResolvConf bool
	// TrustStore is the file of the CAs that the host trusts.
	TrustStore string
	// Subnets are those that the host is on.
	Subnets []netip.Prefix
	// Made has the ranges and the domain of the cluster that this node already holds.
	Made kubeenv.Env
	// Cluster is the cluster's settings as they stand, or nil. NewCluster says that this node is about to make one.
	Cluster    *builtin.Settings
	NewCluster bool
	// HasSecretsKey says that set-up has made component.EncryptionFile.
	HasSecretsKey bool
	// SeveralCAs says that component.CAFile holds more than the CA that signs, as during a rotation.
	SeveralCAs bool
	// Upgrading says that the node may yet go back to the release that it last ran.
	Upgrading bool
	// Member is nil but on a control plane whose etcd is open to others.
	Member *Member
	// Resolvers are the servers in the resolver file for pods.
	Resolvers []netip.Addr
	// NoModules says that component.ModulesDir is missing. A runtime creates a missing folder to mount
	// it, which fails on a read-only /usr.
	NoModules bool
	// Balanced says that this worker reaches the API through its local balancer.
	Balanced bool
	Kubelets Kubelets
	// InUse are the networks that a new cluster's default ranges must avoid.
	InUse []netip.Prefix
	// InotifyInstances is the host's own limit for each user.
	InotifyInstances int
	// TakesRA names the interfaces on which the kernel takes IPv6 router advertisements.
	TakesRA  []string
	Capacity Capacity
}

// Plan is everything that one node should have and run. It holds no secret but Settings.JoinToken
// and a proxy's password.
type Plan struct {
	// Settings is the kube-env with every default filled in, and with what flags say instead of a key.
	Settings kubeenv.Env
	// Cluster is what all nodes agree on. Unless KnowsCluster, it is only this node's guess.
	Cluster      builtin.Settings
	KnowsCluster bool
	Secrets      Secrets
	Reserve      Reserve
	// Servers are the components that the node runs, in the order in which to start them.
	Servers []Server
	// Files are sorted by path.
	Files []File
	// Dirs must exist even when they are empty. They are the operator's to add to.
	Dirs     []string
	Warnings []string
	// CgroupDriver is the runtime's, or "" where it tells the kubelet itself.
	CgroupDriver string
	// HasPeers says that etcd is open to other control planes.
	HasPeers bool
	// FormerIPs are as in Host.
	FormerIPs []netip.Addr
	// Balanced says that the node runs the local balancer too.
	Balanced bool

	proxy []string
}

// Server is a component as one node runs it.
type Server struct {
	Name string
	// Unit is the systemd unit that runs it, or "" for a static pod.
	Unit string
	// Image and TrustStore are the static pod's.
	Image, TrustStore string
	Flags             flaglist.List
	Health            component.Health
}

// Kind says what must happen for a change to a file to take effect.
type Kind string

// The kinds of file.
const (
	// UnitConfig needs a restart of its component's unit.
	UnitConfig Kind = "unit-config"
	// ServerConfig needs a restart of its component, as a unit or as a pod.
	ServerConfig Kind = "server-config"
	// StaticPod is noticed by the kubelet.
	StaticPod Kind = "static-pod"
	// Watched is noticed by the pod that reads it.
	Watched Kind = "watched"
	// Objects must be applied to the cluster.
	Objects Kind = "objects"
	// Modules must be loaded, and Sysctl set.
	Modules Kind = "modules"
	Sysctl  Kind = "sysctl"
	// Logind needs a reload of systemd-logind.
	Logind Kind = "logind"
)

// File is one generated file.
type File struct {
	// Path is absolute.
	Path string
	Mode fs.FileMode
	Data []byte
	Kind Kind
	// Component is the server that the file configures. It is empty for add-ons and the kernel's settings.
	Component string
}

// marker opens every file of a plan, and tells it from the operator's.
const marker = "Generated from kube-env by hyperkube; changes here are overwritten."

// IsGenerated reports whether a file's bytes were written from a plan.
func IsGenerated(data []byte) bool { return bytes.HasPrefix(data, []byte("# "+marker+"\n")) }

// Node plans one node. It changes none of its arguments.
func Node(release *releaseinfo.Release, env *kubeenv.Env, host Host) (*Plan, error) {
	if _, err := checkArgs(env.Args, nil); err != nil {
		return nil, err
	}
	n, err := newNode(release, env, host)
	if err != nil {
		// A mistyped key is often the cause.
		for _, warning := range env.Warnings {
			err = fmt.Errorf("%w\nnote: %s", err, warning)
		}
		return nil, err
	}
	plan := &Plan{
		Settings: n.settings,
		Dirs:     []string{component.KubeletDropInDir, component.ManifestDir},
		Warnings: slices.Concat(env.Warnings, n.warnings),
		Cluster:  n.cluster, KnowsCluster: host.Cluster != nil || MakesCluster(env),
		CgroupDriver: host.CgroupDriver,
		HasPeers:     host.Member != nil,
		FormerIPs:    host.FormerIPs,
		Balanced:     host.Balanced,
		Secrets:      n.secrets,
		Reserve:      n.reserve(),
		proxy:        n.proxyEnvironment(),
	}
	for _, add := range []func(*Plan) error{
		n.addServers, n.addProxyFile, n.addKubeletConfig, n.addKernelSettings, n.addDNSUpstream, n.addAPIEndpoint, n.addAddons,
		n.addLogindSettings, n.addHardeningFiles,
	} {
		if err := add(plan); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(plan.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return plan, nil
}

// Server returns the named component, if the node runs it.
func (p *Plan) Server(name string) (Server, bool) {
	i := slices.IndexFunc(p.Servers, func(s Server) bool { return s.Name == name })
	if i < 0 {
		return Server{}, false
	}
	return p.Servers[i], true
}

// Units returns the components' units that should run, in the order in which to start them.
// Those of the other components should not.
func (p *Plan) Units() []string {
	var units []string
	for _, server := range p.Servers {
		if server.Unit != "" {
			units = append(units, server.Unit)
		}
	}
	return units
}

// APIServer returns the host:port at which nodes reach the API server, or "" if that is not known.
func (p *Plan) APIServer() string { return apiServer(&p.Settings) }

func apiServer(s *kubeenv.Env) string {
	if s.APIServerHost == "" {
		return ""
	}
	return net.JoinHostPort(s.APIServerHost, strconv.Itoa(s.APIServerPort))
}

// add puts a file in the plan, under a heading that says how to change it.
func (p *Plan) add(file File, advice string) {
	file.Data = append([]byte("# "+marker+"\n# "+advice+"\n"), file.Data...)
	p.Files = append(p.Files, file)
}

func (n *node) addServers(plan *Plan) error {
	servers := knownServers(n.release)
	slices.SortStableFunc(servers, func(a, b component.Component) int { return a.Server.StartOrder - b.Server.StartOrder })
	for _, c := range servers {
		name := c.Name
		switch {
		case !n.wants(c):
			// On a control-plane node, kubeadm's configuration carries them.
			toKubeadm := n.settings.Mode == kubeenv.Kubeadm && n.settings.ControlPlane
			if len(n.settings.Args[name]) > 0 && !toKubeadm {
				plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s is not used: "+
					"with this role and KUBE_MODE, hyperkube does not start %s", c.Server.ArgsKey, name))
			}
		case n.release.Has(name):
			if err := n.addServer(plan, n.amongPeers(c)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		case name == component.Etcd:
			return fmt.Errorf("release %s has no etcd; "+
				"name an outside one in ETCD_SERVERS, or add etcd to the spec's components", n.release.Tag)
		case c.Server.Essential:
			return fmt.Errorf("this node needs %s, which release %s lacks; add it to the spec's components", name, n.release.Tag)
		case c.Server.Without != "":
			plan.Warnings = append(plan.Warnings, c.Server.Without)
		}
	}
	return nil
}

// wants reports whether the node's role and mode call for a server.
func (n *node) wants(c component.Component) bool {
	switch {
	case n.settings.Mode == kubeenv.Kubeadm:
		return c.Name == component.Kubelet
	case c.Name == component.Etcd && len(n.settings.EtcdServers) > 0:
		return false
	}
	return n.settings.ControlPlane || !c.Server.ControlPlane
}

func (n *node) addServer(plan *Plan, c component.Component) error {
	flags := n.flags(c)
	server := Server{Name: c.Name, Flags: flags, Health: c.Server.Health.With(flags)}
	if c.Name == component.Proxy && flags.Has("config") {
		plan.Warnings = append(plan.Warnings,
			"with --config, kube-proxy keeps the node's name but ignores its other flags; "+
				"that file must give the kubeconfig, the mode and the pod range, and no bindAddress but the node's")
	}
	if dir, ok := flags.Lookup("pod-manifest-path"); ok && path.Clean(dir) != component.ManifestDir && n.settings.Mode != kubeenv.Units {
		return fmt.Errorf("--pod-manifest-path=%s would hide the static pods in %s; "+
			"remove the flag and move your manifests there", dir, component.ManifestDir)
	}
	if n.settings.Mode == kubeenv.Pods && c.IsStaticPod() {
		pod := n.pod(c)
		data, err := pod.Encode()
		if err != nil {
			return err
		}
		server.Image, server.TrustStore = pod.Image, pod.TrustStore
		plan.add(File{Path: c.ManifestFile(), Mode: 0o600, Data: data, Kind: StaticPod, Component: c.Name},
			fmt.Sprintf("To change flags, set %s in kube-env.", c.Server.ArgsKey))
	} else {
		data, err := systemd.WordsFile("", ArgsVariable, flags.Words())
		if err != nil {
			return err
		}
		for _, variable := range n.environment(c) {
			name, value, _ := strings.Cut(variable, "=")
			data = fmt.Appendf(data, "%s=%s\n", name, shellquote.Join(value))
		}
		server.Unit = c.Unit()
		plan.add(File{Path: c.ArgsFile(), Mode: 0o600, Data: data, Kind: UnitConfig, Component: c.Name},
			fmt.Sprintf("To change flags, set %s in kube-env, or DAEMON_ARGS in /etc/default/%s.", c.Server.ArgsKey, c.Name))
	}
	plan.Servers = append(plan.Servers, server)
	return nil
}

func (n *node) pod(c component.Component) manifest.Server {
	if n.host.NoModules {
		server := *c.Server
		server.Mounts = slices.DeleteFunc(slices.Clone(server.Mounts), func(m component.Mount) bool {
			return m.Path == component.ModulesDir
		})
		c.Server = &server
	}
	return manifest.Server{
		Component:   c,
		Image:       n.settings.Registry + "/" + c.Name + ":" + n.release.Tag,
		Flags:       n.flags(c),
		LogFile:     n.release.LogFiles[c.Name],
		Environment: PodEnvironment(n.environment(c)),
		TrustStore:  n.trustStore(c),
	}
}
