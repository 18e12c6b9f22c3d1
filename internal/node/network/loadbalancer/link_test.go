package loadbalancer

import (
	"bytes"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The kernel is the other machine here, at the far end of a veth pair in a network namespace of the test's own.
func TestTheKernelUnderstandsOurPackets(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // Never unlocked, so the thread and its namespace end with the test.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skipf("cannot make a network namespace: %v", err)
	}
	must(netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "node", Flags: net.FlagUp}, PeerName: "client"}))
	client, err := netlink.LinkByName("client")
	must(err)
	must(netlink.LinkSetUp(client))
	for _, subnet := range []string{"192.0.2.1/24", "2001:db8::1/64"} {
		address, err := netlink.ParseAddr(subnet)
		must(err)
		address.Flags = unix.IFA_F_NODAD
		must(netlink.AddrAdd(client, address))
		own := netip.MustParsePrefix(subnet).Addr()
		floating, heard := own.Next(), make(chan message, 64)
		await := func(what string, try func() bool) {
			for deadline := time.Now().Add(time.Minute); !try(); time.Sleep(20 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("%s: %s", subnet, what)
				}
			}
		}

		holder, err := openLink("node", floating, heard)
		must(err)
		defer holder.close()
		await("the kernel does not learn our MAC address", func() bool {
			if conn, err := net.Dial("udp", netip.AddrPortFrom(floating, 9).String()); err == nil {
				_, _ = conn.Write([]byte("x"))
				must(conn.Close())
			}
			if len(heard) > 0 {
				must(holder.answer(<-heard))
			}
			neighbors, err := netlink.NeighList(client.Attrs().Index, netlink.FAMILY_ALL)
			must(err)
			return slices.ContainsFunc(neighbors, func(n netlink.Neigh) bool {
				return n.IP.Equal(floating.AsSlice()) && bytes.Equal(n.HardwareAddr, holder.mac())
			})
		})

		claims := make(chan message, 64)
		rival, err := openLink("node", own, claims)
		must(err)
		defer rival.close()
		await("the kernel does not defend its address", func() bool {
			must(rival.probe())
			if len(claims) == 0 {
				return false
			}
			claim := <-claims
			return !claim.asks && bytes.Equal(claim.mac, client.Attrs().HardwareAddr)
		})
	}
}
