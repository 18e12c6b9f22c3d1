//go:build e2e

package testnode

// Move replaces the address of a node that runs, as a DHCP client would. It is in a /24, as at a boot.
func (n *Node) Move(address string) {
	n.t.Helper()
	for _, args := range [][]string{
		{"address", "delete", n.IP + "/24"}, {"address", "add", address + "/24"}, {"route", "replace", "default"},
	} {
		// The host's program, since a bare node has none.
		onHost(n.t, "nsenter", append(append([]string{"--target", n.pid(), "--net", "ip"}, args...), "dev", "eth0")...)
	}
	n.IP = address
}
