// Package podnet gives a node's pods a network on the node's own range, where no other CNI does.
package podnet

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"hyperpack/internal/node/machine"
)

const (
	// ConfigDir is where runtimes look for a network. They take the file that sorts first.
	ConfigDir = "/etc/cni/net.d"
	// FileName sorts last, so that a CNI that is installed later takes over.
	FileName = "99-hyperkube-bridge.conflist"
	// File is the bridge's configuration.
	File = ConfigDir + "/" + FileName
	// Device is the bridge.
	Device = "cni0"
	// LeaseDir holds the addresses that are in use.
	LeaseDir = "/var/lib/cni/networks/" + network
	network  = "hyperkube"
)

// Plugins are the programs that the network needs.
var Plugins = []string{"bridge", "host-local", "loopback", "portmap"}

// Other returns the configuration of another CNI, or "".
func Other(m *machine.Machine) (string, error) {
	entries, err := os.ReadDir(m.Path(ConfigDir))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for _, entry := range entries {
		name := entry.Name()
		if name != FileName && slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(name)) {
			return filepath.Join(ConfigDir, name), nil
		}
	}
	return "", err
}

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

// Config returns the text of File for a Node's pod ranges.
func Config(podRanges []string, mtu int) (string, error) {
	addresses := &ipam{Type: "host-local"}
	for _, text := range podRanges {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return "", err
		}
		everything := "0.0.0.0/0"
		if prefix.Addr().Is6() {
			everything = "::/0"
		}
		addresses.Ranges = append(addresses.Ranges, []subnet{{text}})
		addresses.Routes = append(addresses.Routes, route{everything})
	}
	data, err := json.MarshalIndent(struct {
		Version string   `json:"cniVersion"`
		Name    string   `json:"name"`
		Plugins []plugin `json:"plugins"`
	}{"1.0.0", network, []plugin{
		{Type: "bridge", Bridge: Device, IsGateway: true, ForceAddress: true, Masquerade: true, Hairpin: true, MTU: mtu, IPAM: addresses},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
	if err != nil {
		return "", err
	}
	return string(data) + "\n", nil
}
