// Package builtin is what makes a cluster whole: the objects of its DNS, network, storage and metrics,
// and the settings that they are made from.
package builtin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
)

// Name is one built-in, as KUBE_BUILTINS spells it.
type Name string

// The built-ins.
const (
	DNS     Name = "dns"
	Network Name = "network"
	Policy  Name = "policy"
	Storage Name = "storage"
	Metrics Name = "metrics"
)

// All returns every built-in, in the order in which they are shown.
func All() []Name { return []Name{DNS, Network, Policy, Storage, Metrics} }

// Component returns the one that a release must have for this built-in.
func (n Name) Component() string {
	return map[Name]string{
		DNS: "coredns", Network: "bridge", Policy: "bridge",
		Storage: "local-path-provisioner", Metrics: "metrics-server",
	}[n]
}

// NeedsBridge reports whether the built-in works only on our own pod network.
func (n Name) NeedsBridge() bool { return n == Network || n == Policy }

// Workloads returns the namespace and the names of the built-in's pods.
func (n Name) Workloads() (namespace string, names []string) {
	switch n {
	case DNS:
		return system, []string{dnsName}
	case Storage:
		return StorageName, []string{StorageName}
	case Metrics:
		return system, []string{MetricsName}
	}
	return system, []string{AgentName}
}

// CheckOffered refuses a release that lacks one of the needed built-ins.
func CheckOffered(tag string, components []string, needed []Name) error {
	offered := Offered(components)
	lacking := slices.DeleteFunc(slices.Clone(needed), func(n Name) bool { return slices.Contains(offered, n) })
	if len(lacking) == 0 {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(needed), func(n Name) bool { return slices.Contains(lacking, n) })
	return fmt.Errorf("release %s lacks the built-ins %s; "+
		"first set `KUBE_BUILTINS: %s` on the control-plane node and run `hyperkube node configure`, "+
		"or add %s to the spec's components", tag, Join(lacking), Join(kept), lacking[0].Component())
}

// NodeLabel is on each Node whose release can run this built-in.
func (n Name) NodeLabel() string { return "hyperkube/" + string(n) }

// Offered returns the built-ins of a release that has these components.
func Offered(components []string) []Name {
	return slices.DeleteFunc(All(), func(n Name) bool { return !slices.Contains(components, n.Component()) })
}

// Choice is the value of KUBE_BUILTINS. The zero value leaves the cluster as it is.
type Choice struct {
	Given, All bool
	Names      []Name
}

// ParseChoice reads `all`, `none` or some names, in any letter case.
func ParseChoice(words []string) (Choice, error) {
	choice := Choice{Given: true}
	known := []string{"all", "none"}
	for _, name := range All() {
		known = append(known, string(name))
		if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, string(name)) }) {
			choice.Names = append(choice.Names, name)
		}
	}
	for _, word := range words {
		switch i := slices.Index(known, strings.ToLower(word)); {
		case i < 0:
			return choice, fmt.Errorf("unknown built-in %q; %s", word, suggest.Hint(word, known))
		case i < 2 && len(words) > 1:
			return choice, fmt.Errorf("%q stands alone; give it, or a list of names", word)
		case i == 0:
			choice.All = true
		}
	}
	return choice, nil
}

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
	// Values holds the cluster-wide keys that are not at their defaults. Read one with Key.In.
	Values Values `json:"keys,omitempty"`
}

// Has reports whether a built-in is on.
func (s Settings) Has(name Name) bool { return slices.Contains(s.Builtins, name) }

// Objects returns those of the built-ins that are on, each after those that it needs.
func Objects(s Settings) []Object {
	var objects []Object
	for _, each := range []struct {
		on      bool
		objects func(Settings) []Object
	}{
		{s.Has(Network) || s.Has(Policy), network}, {s.Has(DNS), dns}, {s.Has(Storage), storage}, {s.Has(Metrics), metrics},
	} {
		if each.on {
			objects = append(objects, each.objects(s)...)
		}
	}
	return objects
}
