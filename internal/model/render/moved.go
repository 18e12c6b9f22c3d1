package render

import (
	"fmt"
	"net/netip"
	"slices"

	"hyperpack/internal/model/component"
)

// followMove replaces, where kube-env names it, an address that the node has had and the machine has lost.
func (n *node) followMove() error {
	s, now := &n.settings, n.host.IP
	warn := func(key string, was netip.Addr) {
		n.warnings = append(n.warnings, fmt.Sprintf("%s is %s, which this machine no longer has, so the node uses %s in its place; "+
			"correct that key", key, was, now))
	}
	// A flag is the operator's alone, and the key must agree with it.
	if nodeAddress.given(s.Args, component.Kubelet) != "" || nodeAddress.given(s.Args, component.Proxy) != "" {
		return nil
	}
	if s.NodeIP != now && slices.Contains(n.host.FormerIPs, s.NodeIP) {
		warn(nodeAddress.key, s.NodeIP)
		s.NodeIP = now
	} else if s.NodeIP.IsValid() {
		now = s.NodeIP
	}
	if named, _ := netip.ParseAddr(s.APIServerHost); s.ControlPlane && named != now && slices.Contains(n.host.FormerIPs, named) {
		warn("KUBERNETES_MASTER_NAME", named)
		s.APIServerHost = ""
	}
	return nil
}
