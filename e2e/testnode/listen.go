//go:build e2e

package testnode

import (
	"errors"
	"net"
	"runtime"

	"github.com/vishvananda/netns"
)

// Listen opens a TCP port inside the node, for a server that runs in the test.
func (n *Node) Listen(address string) net.Listener {
	n.t.Helper()
	// The thread must return and live on: nodes that it has started would die with it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	check(n.t, err)
	defer home.Close()
	network, err := netns.GetFromPath(n.LivePath("/proc/1/ns/net"))
	check(n.t, err)
	defer network.Close()
	check(n.t, netns.Set(network))
	listener, err := net.Listen("tcp", address)
	check(n.t, errors.Join(err, netns.Set(home)))
	return listener
}
