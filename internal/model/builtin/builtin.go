// Package builtin has the table of a cluster's built-in services, their objects, and the cluster-wide settings
// that those are made from.
package builtin

import (
	"net/netip"
	"slices"
	"strings"
)

// Name is one built-in, as KUBE_BUILTINS spells it.
type Name string

// All returns every built-in, in the order in which they are shown.
func All() (names []Name) {
	for _, row := range table() {
		names = append(names, row.Name)
	}
	return names
}

// Row returns the built-in's row. That of a later release's built-in is empty.
func (n Name) Row() Row {
	for _, row := range table() {
		if row.Name == n {
			return row
		}
	}
	return Row{}
}

// NodeLabel is on each Node whose release can run this built-in.
func (n Name) NodeLabel() string { return "hyperkube/" + string(n) }

// Join returns names as KUBE_BUILTINS takes them.
func Join(names []Name) string {
	if len(names) == 0 {
		return "none"
	}
	var words []string
	for _, name := range names {
		words = append(words, string(name))
	}
	return strings.Join(words, ", ")
}

// PodNetwork is how pods' packets get from node to node.
type PodNetwork string

// The values of KUBE_POD_NETWORK.
const (
	VXLAN  PodNetwork = "vxlan"
	Routes PodNetwork = "routes"
)

// Settings are what every node of a cluster must agree on. They are stored in the cluster.
type Settings struct {
	ServiceRanges []netip.Prefix `json:"serviceRanges"`
	PodRanges     []netip.Prefix `json:"podRanges"`
	Domain        string         `json:"domain"`
	DNSServers    []netip.Addr   `json:"dnsServers"`
	Builtins      []Name         `json:"builtins,omitempty"`
	PodNetwork    PodNetwork     `json:"podNetwork"`
	// APIServer is the host:port at which nodes reach the cluster.
	APIServer string `json:"apiServer"`
	// SignsKubelets says that the control planes approve kubelets' serving certificates, whichever built-ins are on.
	SignsKubelets bool `json:"signsKubelets,omitempty"`
	// Known holds the built-ins that `KUBE_BUILTINS: all` stands for here. One that came with an upgrade joins them
	// only once the key has had another value.
	Known []Name `json:"knownBuiltins,omitempty"`
	// DNSImage is the CoreDNS that the release carries, if any. With one, DNS is always on.
	DNSImage string `json:"dnsImage,omitempty"`
	// KeepsCorefile says that DNS runs from the ConfigMap KubeadmDNS, which the operator has edited. It is not stored.
	KeepsCorefile bool `json:"-"`
	// Values holds the cluster-wide keys that are not at their defaults. Read one with Key.In.
	Values Values `json:"keys,omitempty"`
}

// Has reports whether a built-in is on.
func (s Settings) Has(name Name) bool {
	return slices.Contains(s.Builtins, name) || name == DNS && s.DNSImage != ""
}

// Objects returns those of the built-ins that are on, each after those that it needs.
func Objects(s Settings) (objects []Object) {
	seen := map[string]bool{}
	for _, row := range table() {
		if !s.Has(row.Name) || row.Objects == nil {
			continue
		}
		for _, object := range row.Objects(s) {
			if !seen[object.Path] {
				objects, seen[object.Path] = append(objects, object), true
			}
		}
	}
	return objects
}
