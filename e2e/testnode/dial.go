//go:build e2e

package testnode

import (
	"context"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Dialer returns what opens connections from inside the node, to an IP address and port, until its next power cut.
func (n *Node) Dialer() func(ctx context.Context, network, address string) (net.Conn, error) {
	n.t.Helper()
	path := "/proc/" + n.pid() + "/ns/net"
	return func(ctx context.Context, network, address string) (connection net.Conn, err error) {
		namespace, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer namespace.Close()
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread()
			home, homeErr := os.Open("/proc/thread-self/ns/net")
			if err = homeErr; err != nil {
				return
			}
			defer home.Close()
			if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
				connection, err = new(net.Dialer).DialContext(ctx, network, address)
			}
			// A thread that stays locked ends with its goroutine, and takes along the nodes that it has booted.
			if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
				runtime.UnlockOSThread()
			}
		}()
		<-done
		return connection, err
	}
}
