// Package podnet gives a node's pods a network on the node's own range, where no other CNI does:
// its file among other tools', its plugins where the runtime looks, and its way through the firewall.
package podnet

import (
	"encoding/json"
	"net/netip"
)

const (
	// ConfigDir is where runtimes look for a network unless they are told otherwise.
	ConfigDir = "/etc/cni/net.d"
	// FileName sorts last, so that a CNI that is installed later takes over. It has a lower number
	// only where it must come before a file that is no pod network.
	FileName = "99" + fileSuffix
	// File is the bridge's configuration on most nodes.
	File = ConfigDir + "/" + FileName
	// Device is the bridge.
	Device = "cni0"
	// LeaseDir holds the addresses that are in use.
	LeaseDir = "/var/lib/cni/networks/" + network

	network    = "hyperkube"
	fileSuffix = "-hyperkube-bridge.conflist"
)

// defaultRoutes is keyed on whether the family is IPv6.
var defaultRoutes = map[bool]string{false: "0.0.0.0/0", true: "::/0"}

type subnet struct {
	Subnet string `json:"subnet"`
}

type route struct {
	Destination string `json:"dst"`
}

type ipam struct {
	Type   string     `json:"type"`
	Ranges [][]subnet `json:"ranges"`
	Routes []route    `json:"routes"`
}

type plugin struct {
	Type         string          `json:"type"`
	Bridge       string          `json:"bridge,omitempty"`
	IsGateway    bool            `json:"isGateway,omitempty"`
	ForceAddress bool            `json:"forceAddress,omitempty"`
	Masquerade   bool            `json:"ipMasq,omitempty"`
	Hairpin      bool            `json:"hairpinMode,omitempty"`
	MTU          int             `json:"mtu,omitempty"`
	IPAM         *ipam           `json:"ipam,omitempty"`
	Capabilities map[string]bool `json:"capabilities,omitempty"`
}

// Config returns the text of the bridge's file for a Node's pod ranges.
func Config(podRanges []netip.Prefix, mtu int) (string, error) { return config(podRanges, mtu, true) }

// ConfigWithAgent leaves masquerading to the agent. The plugin's own would hide a pod's address from other nodes.
func ConfigWithAgent(podRanges []netip.Prefix, mtu int) (string, error) {
	return config(podRanges, mtu, false)
}

func config(podRanges []netip.Prefix, mtu int, masquerade bool) (string, error) {
	addresses := &ipam{Type: "host-local"}
	for _, prefix := range podRanges {
		addresses.Ranges = append(addresses.Ranges, []subnet{{prefix.String()}})
		addresses.Routes = append(addresses.Routes, route{defaultRoutes[prefix.Addr().Is6()]})
	}
	data, err := json.MarshalIndent(struct {
		Version string   `json:"cniVersion"`
		Name    string   `json:"name"`
		Plugins []plugin `json:"plugins"`
	}{"1.0.0", network, []plugin{
		{Type: "bridge", Bridge: Device, IsGateway: true, ForceAddress: true,
			Masquerade: masquerade, Hairpin: true, MTU: mtu, IPAM: addresses},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
	if err != nil {
		return "", err
	}
	return string(data) + "\n", nil
}
