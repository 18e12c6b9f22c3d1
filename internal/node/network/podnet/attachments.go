package podnet

import (
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// ResultDirs are where the runtime's CNI library records what it has set up. The second is cri-dockerd's.
var ResultDirs = []string{"/var/lib/cni/results", "/var/lib/cni/cache/results"}

// Attachment is what a sandbox was given on the bridge. What the runtime did not record is left zero.
type Attachment struct {
	SandboxID string
	Addresses []netip.Addr
	Pod       types.NamespacedName
	// Veth is the bridge's end, and MAC is that of the pod's end.
	Veth string
	MAC  net.HardwareAddr
	MTU  int
	// Masqueraded says that the bridge plugin gave the pod a rule of its own.
	Masqueraded bool
	HostPorts   []HostPort
}

// HostPort is one of a pod's.
type HostPort struct {
	HostPort, ContainerPort int
	Protocol, HostIP        string
}

// ReadAttachments returns those that hold a lease, on the machine with this root.
func ReadAttachments(root string) (all []Attachment) {
	indexOf := map[string]int{}
	leases, _ := os.ReadDir(filepath.Join(root, LeaseDir))
	for _, lease := range leases {
		// A lease holds the sandbox's ID and its interface. With the network's name, they name the result.
		text, _ := os.ReadFile(filepath.Join(root, LeaseDir, lease.Name()))
		holder := strings.Fields(string(text))
		address, err := netip.ParseAddr(lease.Name())
		if err != nil || len(holder) == 0 {
			continue
		}
		name := network + "-" + strings.Join(holder, "-")
		if _, seen := indexOf[name]; !seen {
			data, err := os.ReadFile(filepath.Join(root, ResultDirs[0], name))
			if err != nil {
				data, _ = os.ReadFile(filepath.Join(root, ResultDirs[1], name))
			}
			indexOf[name], all = len(all), append(all, parseResult(data))
		}
		a := &all[indexOf[name]]
		a.SandboxID, a.Addresses = holder[0], append(a.Addresses, address)
	}
	return all
}

// vethName is how the bridge plugin names its end.
var vethName = regexp.MustCompile(`^veth[0-9a-f]{1,11}$`)

func parseResult(data []byte) (a Attachment) {
	var cached struct {
		Arguments      [][2]string `json:"cniArgs"`
		Config         []byte
		CapabilityArgs struct{ PortMappings []HostPort }
		Result         struct {
			Interfaces []struct{ Name, MAC, Sandbox string }
		}
	}
	if json.Unmarshal(data, &cached) != nil {
		return a
	}
	for _, argument := range cached.Arguments {
		switch argument[0] {
		case "K8S_POD_NAMESPACE":
			a.Pod.Namespace = argument[1]
		case "K8S_POD_NAME":
			a.Pod.Name = argument[1]
		}
	}
	for _, each := range cached.Result.Interfaces {
		if each.Sandbox != "" {
			a.MAC, _ = net.ParseMAC(each.MAC)
		} else if vethName.MatchString(each.Name) {
			a.Veth = each.Name
		}
	}
	if len(a.MAC) != 6 {
		a.Veth = ""
	}
	bridge := parseConfig(cached.Config)
	a.MTU, a.Masqueraded, a.HostPorts = bridge.MTU, bridge.Masquerade, cached.CapabilityArgs.PortMappings
	return a
}

// parseConfig returns the bridge plugin's part of a file of ours, or the zero value.
func parseConfig(data []byte) plugin {
	var list struct{ Plugins []plugin }
	if json.Unmarshal(data, &list) != nil || len(list.Plugins) == 0 {
		return plugin{}
	}
	return list.Plugins[0]
}

// Ranges returns those from which the bridge's file gives out addresses.
func (f Files) Ranges() (ranges []netip.Prefix) {
	for _, text := range f.ours {
		if addresses := parseConfig([]byte(text)).IPAM; addresses != nil {
			for _, set := range addresses.Ranges {
				for _, each := range set {
					if prefix, err := netip.ParsePrefix(each.Subnet); err == nil {
						ranges = append(ranges, prefix)
					}
				}
			}
			break
		}
	}
	return ranges
}
