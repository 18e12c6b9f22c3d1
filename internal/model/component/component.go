// Package component is the table of components. A row says how one is linked, packed and run, and a
// release carries its rows.
package component

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
)

// The components' names, which are also the names of their links, images, units and pods.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Proxy             = "kube-proxy"
	Kubelet           = "kubelet"
	Kubectl           = "kubectl"
	Kubeadm           = "kubeadm"
	Etcd              = "etcd"
)

// The names of the bundled components: other projects' programs that a cluster needs.
const (
	CoreDNS       = "coredns"
	MetricsServer = "metrics-server"
	LocalPath     = "local-path-provisioner"
	Crictl        = "crictl"
	Etcdctl       = "etcdctl"
	Etcdutl       = "etcdutl"
	CNIBridge     = "bridge"
	CNILoopback   = "loopback"
	CNIHostLocal  = "host-local"
	CNIPortMap    = "portmap"
	Helm          = "helm"
)

// Component is one row of the table. Its JSON is stored in release.json.
type Component struct {
	Name string `json:"name"`
	// Short is the name without "kube-", where there is one.
	Short   string `json:"short,omitempty"`
	Summary string `json:"summary"`
	// Entry is the package under cmd/hyperkube/entry that runs a built-in component.
	Entry string `json:"entry,omitempty"`
	// Bundled says that it is another project's main package, linked as a spec's program is.
	Bundled bool `json:"bundled,omitempty"`
	// Program says that one of the spec's programs runs under this name, and Separate that it is a
	// file of its own, to which hyperkube passes the call.
	Program  bool `json:"program,omitempty"`
	Separate bool `json:"separate,omitempty"`
	// HasImage says that a release holds an image of this name.
	HasImage bool `json:"image,omitempty"`
	// HostLink says that a node gets a link of this name in BinDir, where another package may own it.
	HostLink bool `json:"hostLink,omitempty"`
	// CNIPlugin says that a node gets a link of this name in CNIDir.
	CNIPlugin bool `json:"cniPlugin,omitempty"`
	// Tarballs lists which of upstream's tarballs (server, node, client) carry the component.
	Tarballs []string `json:"tarballs,omitempty"`
	// Server says how the component runs on a node. It is nil for one that no node starts.
	Server *Server `json:"server,omitempty"`
}

// IsCore reports whether the name is that of a component of Kubernetes or of etcd, even if a program replaces it.
func (c Component) IsCore() bool { return c.Entry != "" }

// IsStaticPod reports whether the component is a server that the kubelet can run.
func (c Component) IsStaticPod() bool { return c.Server != nil && c.Server.StaticPod }

// Servers returns the built-in components that run as services, in the table's order.
func Servers() []Component {
	return slices.DeleteFunc(All(), func(c Component) bool { return c.Server == nil })
}

// Unit returns the name of a server's systemd unit.
func (c Component) Unit() string { return c.Name + ".service" }

// Find returns the built-in component with this name or short name, in any letter case.
func Find(name string) (Component, error) {
	var known []string
	for _, c := range Known() {
		for _, candidate := range c.Names() {
			if strings.EqualFold(name, candidate) {
				return c, nil
			}
			known = append(known, candidate)
		}
	}
	return Component{}, fmt.Errorf("unknown component %q; %s", name, suggest.Hint(name, known))
}

// Names returns the component's name, and its short name if it has one.
func (c Component) Names() []string {
	if c.Short == "" {
		return []string{c.Name}
	}
	return []string{c.Name, c.Short}
}
