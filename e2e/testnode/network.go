//go:build e2e

package testnode

import (
	"fmt"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

// switchboard is a network namespace that holds the other end of every node's eth0, and one bridge for each group
// of linked nodes. It has no address and no firewall. A bridge inside a node would not do: there br_netfilter
// drops a NodePort's packets on their way to another node.
var switchboard struct {
	sync.Mutex
	holder *exec.Cmd
	cables []*cable
}

// cable is a node's connection to a bridge. It outlives the node's power cuts.
type cable struct {
	bridge    string
	unplugged bool
	// port is the switch's end while the node has power.
	port string
}

// portsMade keeps each port's name new, since the kernel frees a dead node's interfaces in its own time.
var portsMade int

// newCable returns a cable to a bridge of its own.
func newCable(t testing.TB) *cable {
	switchboard.Lock()
	defer switchboard.Unlock()
	if switchboard.holder == nil {
		holder := exec.Command("sleep", "infinity")
		holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		check(t, holder.Start())
		switchboard.holder = holder
	}
	c := &cable{bridge: "lan" + strconv.Itoa(len(switchboard.cables))}
	switchboard.cables = append(switchboard.cables, c)
	onSwitch(t, "add", c.bridge, "up", "type", "bridge")
	return c
}

func switchNamespace() string { return fmt.Sprintf("/proc/%d/ns/net", switchboard.holder.Process.Pid) }

func onSwitch(t testing.TB, args ...string) {
	t.Helper()
	onHost(t, "nsenter", append([]string{"--net=" + switchNamespace(), "ip", "link"}, args...)...)
}

// connect gives the network namespace of a process its eth0.
func (c *cable) connect(t testing.TB, pid, mac string) {
	t.Helper()
	switchboard.Lock()
	defer switchboard.Unlock()
	portsMade++
	c.port = "port" + strconv.Itoa(portsMade)
	onSwitch(t, "add", c.port, "type", "veth", "peer", "name", "eth0", "address", mac, "netns", pid)
	c.apply(t)
}

// disconnect takes the port off the bridge. It must come before the node's end, with which the port goes.
func (c *cable) disconnect(t testing.TB) {
	t.Helper()
	switchboard.Lock()
	defer switchboard.Unlock()
	// A node that has shut itself down has taken its port along.
	_ = exec.Command("nsenter", "--net="+switchNamespace(), "ip", "link", "set", c.port, "down").Run()
	c.port = ""
}

func (c *cable) apply(t testing.TB) {
	t.Helper()
	if c.port == "" {
		return
	}
	state := "up"
	if c.unplugged {
		state = "down"
	}
	onSwitch(t, "set", c.port, "master", c.bridge, state)
}

// Link puts the nodes, and all that are already linked to any of them, on one switch for the rest of the test.
// They need not be booted.
func Link(first *Node, others ...*Node) {
	first.t.Helper()
	switchboard.Lock()
	defer switchboard.Unlock()
	for _, other := range others {
		from := other.cable.bridge
		for _, c := range switchboard.cables {
			if c.bridge == from {
				c.bridge = first.cable.bridge
				c.apply(first.t)
			}
		}
	}
}

// Unplug pulls the node's cable: eth0 keeps its address and loses its carrier, until Plug.
func (n *Node) Unplug() { n.t.Helper(); n.setUnplugged(true) }

// Plug puts the node's cable back.
func (n *Node) Plug() { n.t.Helper(); n.setUnplugged(false) }

func (n *Node) setUnplugged(unplugged bool) {
	n.t.Helper()
	switchboard.Lock()
	defer switchboard.Unlock()
	n.cable.unplugged = unplugged
	n.cable.apply(n.t)
}
