package builtin

import (
	"net/netip"
	"strings"

	"hyperpack/internal/model/component"
)

const (
	// APIEndpointFile tells the pods on a node's own network where that node reaches the API: at its balancer, or its
	// own server. The workload is the same on every node, so it can name only one server for all.
	APIEndpointFile = apiEndpointDir + "/address"
	apiEndpointDir  = component.ConfigDir + "/api"
)

// ParseAPIEndpoint returns the host:port in the text of APIEndpointFile, or "".
func ParseAPIEndpoint(text string) string {
	for line := range strings.Lines(text) {
		if address, err := netip.ParseAddrPort(strings.TrimSpace(line)); err == nil {
			return address.String()
		}
	}
	return ""
}
