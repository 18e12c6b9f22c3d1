package render

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

// identity is something on which the kubelet and kube-proxy must agree, or node-local traffic
// breaks without a message.
type identity struct {
	what, key              string
	kubeletFlag, proxyFlag string
}

var (
	nodeName    = identity{"name", "HOSTNAME_OVERRIDE", "hostname-override", "hostname-override"}
	nodeAddress = identity{"address", "NODE_IP", "node-ip", "bind-address"}
)

// given returns the value that a component's flags give, or "" if they leave it to the node.
func (id identity) given(flags map[string]flaglist.List, name string) string {
	flag := id.kubeletFlag
	if name == component.Proxy {
		flag = id.proxyFlag
	}
	value, _ := flags[name].Lookup(flag)
	// A dual-stack kubelet has two addresses, of which the first is the node's.
	value, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(value)), ",")
	if ip, err := netip.ParseAddr(value); err == nil {
		if ip.IsUnspecified() {
			return ""
		}
		return ip.String()
	}
	return value
}

// resolve returns the one value for both, from the key, their flags or the host.
func (id identity) resolve(flags map[string]flaglist.List, key, host string) (string, error) {
	kubelet := cmp.Or(id.given(flags, component.Kubelet), key, host)
	proxy := cmp.Or(id.given(flags, component.Proxy), key, host)
	// A blank flag displaces ours, and sends its component back to the host. Only kube-proxy's
	// address is then still the kubelet's, which it reads from the Node.
	found := ""
	if id == nodeName {
		found = host
		if flags[component.Proxy].Has(id.proxyFlag) {
			proxy = cmp.Or(id.given(flags, component.Proxy), found)
		}
	}
	if flags[component.Kubelet].Has(id.kubeletFlag) {
		kubelet = cmp.Or(id.given(flags, component.Kubelet), found)
	}
	remedy := fmt.Sprintf("remove --%s from KUBELET_ARGS and --%s from KUBE_PROXY_ARGS, and set %s, which goes to both",
		id.kubeletFlag, id.proxyFlag, id.key)
	if kubelet != proxy {
		return "", fmt.Errorf("the node's %s would be %s for the kubelet but %s for kube-proxy; %s",
			id.what, cmp.Or(kubelet, "the host's"), cmp.Or(proxy, "the host's"), remedy)
	}
	if key != "" && kubelet != key {
		return "", fmt.Errorf("the node's %s is %s in %s but %s in flags; %s", id.what, key, id.key, kubelet, remedy)
	}
	return kubelet, nil
}

func (n *node) resolveIdentity() error {
	s := &n.settings
	text := func(ip netip.Addr) string {
		if !ip.IsValid() {
			return ""
		}
		return ip.String()
	}
	for _, each := range []struct {
		identity
		fromKey, fromHost string
	}{
		{nodeName, s.NodeName, strings.ToLower(n.host.Name)},
		{nodeAddress, text(s.NodeIP), text(n.host.IP)},
	} {
		value, err := each.resolve(s.Args, each.fromKey, each.fromHost)
		if err != nil {
			return err
		}
		if value == "" {
			continue
		}
		if err := s.Set(each.key, value); err != nil {
			return fmt.Errorf("the node's %s: %w; set %s", each.what, err, each.key)
		}
	}
	// The kubelet puts the name in a label, and the API server refuses a Node with a longer one.
	if length := len(s.NodeName); length > validation.LabelValueMaxLength {
		return fmt.Errorf("the node's name %s has %d characters, and Kubernetes takes at most %d; set %s to a shorter one",
			s.NodeName, length, validation.LabelValueMaxLength, nodeName.key)
	}
	return nil
}

// checkNoIdentity refuses a release that would give every node one name or address.
func checkNoIdentity(spec map[string]flaglist.List) error {
	for _, id := range []identity{nodeName, nodeAddress} {
		for _, each := range [][2]string{{component.Kubelet, id.kubeletFlag}, {component.Proxy, id.proxyFlag}} {
			if name, flag := each[0], each[1]; id.given(spec, name) != "" {
				return fmt.Errorf("args: %s: --%s would give every node the same %s; set %s in each node's kube-env, "+
					"which goes to both the kubelet and kube-proxy", name, flag, id.what, id.key)
			}
		}
	}
	return nil
}
