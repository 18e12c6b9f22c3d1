package builtin

import (
	"net/netip"
	"strings"

	"hyperpack/internal/model/component"
)

const (
	// WayInFile tells the pods on a node's own network where that node reaches the API: at its balancer, or its
	// own server. The workload is the same on every node, so it can name only one server for all.
	WayInFile = wayInDir + "/address"
	wayInDir  = component.ConfigDir + "/api"
)

// ParseWayIn returns the host:port in the text of WayInFile, or "".
func ParseWayIn(text string) string {
	for line := range strings.Lines(text) {
		if address, err := netip.ParseAddrPort(strings.TrimSpace(line)); err == nil {
			return address.String()
		}
	}
	return ""
}
