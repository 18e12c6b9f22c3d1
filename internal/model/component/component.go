// Package component is the one table of components, from which links, images, units, pods and
// health checks are all made.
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

// Component is one row of the table.
type Component struct {
	Name string
	// Short is the name without "kube-", where there is one.
	Short   string
	Summary string
	// Entry is the package under cmd/hyperkube/entry that runs the component.
	Entry string
	// HasImage says that a release holds an image of this name.
	HasImage bool
	// Tarballs lists which of upstream's tarballs (server, node, client) carry the component.
	Tarballs []string
	// Server says how the component runs on a node. It is nil for a command-line tool.
	Server *Server
}

// All returns every component, in the order in which they are shown.
func All() []Component {
	return []Component{
		{
			Name: APIServer, Short: "apiserver", Entry: "apiserver", Summary: "Serves the Kubernetes API",
			HasImage: true, Tarballs: []string{"server"}, Server: apiServer(),
		},
		{
			Name: ControllerManager, Short: "controller-manager", Entry: "controllermanager", Summary: "Runs the core controllers",
			HasImage: true, Tarballs: []string{"server"}, Server: controllerManager(),
		},
		{
			Name: Scheduler, Short: "scheduler", Entry: "scheduler", Summary: "Assigns pods to nodes",
			HasImage: true, Tarballs: []string{"server"}, Server: scheduler(),
		},
		{
			Name: Proxy, Short: "proxy", Entry: "proxy", Summary: "Routes Service traffic on a node",
			HasImage: true, Tarballs: []string{"server", "node"}, Server: proxy(),
		},
		{
			Name: Kubelet, Entry: "kubelet", Summary: "Runs a node's pods",
			Tarballs: []string{"server", "node"}, Server: kubelet(),
		},
		{
			Name: Kubectl, Entry: "kubectl", Summary: "Controls a cluster from the command line",
			Tarballs: []string{"server", "node", "client"},
		},
		{
			Name: Kubeadm, Entry: "kubeadm", Summary: "Bootstraps a cluster",
			Tarballs: []string{"server", "node"},
		},
		{
			Name: Etcd, Entry: "etcd", Summary: "Stores the cluster's data",
			HasImage: true, Tarballs: []string{"server"}, Server: etcd(),
		},
	}
}

// Servers returns the components that run as services, in the table's order.
func Servers() []Component {
	return slices.DeleteFunc(All(), func(c Component) bool { return c.Server == nil })
}

// Unit returns the name of a server's systemd unit.
func (c Component) Unit() string { return c.Name + ".service" }

// Find returns the component with this name or short name, in any letter case.
func Find(name string) (Component, error) {
	var known []string
	for _, c := range All() {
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
