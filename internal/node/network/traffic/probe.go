package traffic

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"hyperpack/internal/node/machine"
)

const (
	limit = 3 * time.Second
	// patience is how long an exchange runs alone before the search for a cause starts beside it.
	patience = 500 * time.Millisecond
)

// usualMTUs are those of Ethernet, PPPoE, clouds and VPNs, the largest first.
var usualMTUs = []int{1500, 1492, 1460, 1450, 1420, 1400, 1350, 1280, 1200, 1000, 576}

// Target is another node, in one IP family, and the way to it.
type Target struct {
	Node string
	// From and To are this node's and that node's addresses in their pod ranges.
	From netip.Addr
	To   netip.AddrPort
	// Kubelet is outside the pod network, and so shows whether the machine is on.
	Kubelet netip.AddrPort
	// Tunnel is that node's end of it. It is not valid with plain routes.
	Tunnel  netip.AddrPort
	Offload bool
	// Uplink is this node's interface, MTU is the uplink's, and Overhead is what the tunnel adds to a packet.
	Uplink        string
	MTU, Overhead int
}

// evidence is what came back from a target.
type evidence struct {
	stage stage
	// silentPods are those that the node offered, if none of them answered.
	silentPods []netip.Addr
	// The rest is gathered only when the exchange is slow to complete.
	machineIsOn, tunnelRefuses, datagramPasses bool
	// workingMTU is the largest with which an exchange completed, or 0.
	workingMTU int
}

// Run probes the targets side by side, and returns one result for each node: its first that has a problem.
// A node's targets must be next to each other.
func Run(ctx context.Context, targets []Target) (results []Result) {
	for _, result := range machine.SideBySide(targets, func(t Target) Result { return t.judge(t.gather(ctx)) }) {
		if last := len(results) - 1; last < 0 || results[last].Node != result.Node {
			results = append(results, result)
		} else if results[last].Problem == "" && result.Problem != "" {
			results[last] = result
		}
	}
	return results
}

func (t Target) gather(ctx context.Context) (seen evidence) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	var search sync.WaitGroup
	search.Go(func() {
		select {
		case <-ctx.Done():
		case <-time.After(patience):
			t.searchCause(ctx, &seen)
		}
	})
	var hello greeting
	seen.stage, hello = exchange(ctx, t.From, t.To, 0)
	if seen.stage == complete || seen.stage == notServed {
		// On a machine so busy that little time is left, a pod's silence would say nothing.
		if seen.stage == complete && time.Since(start) < limit/2 && !t.anyAnswers(ctx, hello.Pods) {
			seen.silentPods = hello.Pods
		}
		cancel()
	}
	search.Wait()
	return seen
}

func (t Target) anyAnswers(ctx context.Context, pods []netip.Addr) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := machine.SideBySide(pods, func(pod netip.Addr) bool {
		answers := answersTCP(ctx, t.From, netip.AddrPortFrom(pod, t.To.Port()))
		if answers {
			cancel()
		}
		return answers
	})
	return len(pods) == 0 || slices.Contains(answered, true)
}

func (t Target) searchCause(ctx context.Context, seen *evidence) {
	var tries sync.WaitGroup
	tries.Go(func() { seen.machineIsOn = answersTCP(ctx, netip.Addr{}, t.Kubelet) })
	tries.Go(func() { seen.datagramPasses = refusesUDP(ctx, t.From, t.To) })
	tries.Go(func() { seen.tunnelRefuses = t.Tunnel.IsValid() && refusesUDP(ctx, netip.Addr{}, t.Tunnel) })
	headers := 60
	if t.From.Is4() {
		headers = 40
	}
	working := make([]int, len(usualMTUs))
	for i, mtu := range usualMTUs {
		if mtu >= t.MTU {
			continue
		}
		tries.Go(func() {
			if reached, _ := exchange(ctx, t.From, t.To, mtu-t.Overhead-headers); reached == complete {
				working[i] = mtu
			}
		})
	}
	tries.Wait()
	seen.workingMTU = slices.Max(working)
}

const applyKey = " in a control plane's kube-env, and run `hyperkube node configure` there"

func (t Target) judge(seen evidence) Result {
	problem := func(remedy, format string, a ...any) Result {
		return Result{Node: t.Node, Problem: fmt.Sprintf(format, a...), Remedy: remedy}
	}
	remote := func(format string, a ...any) Result {
		result := problem("run `hyperkube node check` on "+t.Node, format, a...)
		result.Remote = true
		return result
	}
	switch tunnel := t.Tunnel.IsValid(); {
	case len(seen.silentPods) > 0:
		return remote("packets reach %s, but it does not forward them to its pods, such as %s", t.Node, seen.silentPods[0])
	case seen.stage == complete:
		return Result{Node: t.Node}
	case seen.stage == greeted && seen.workingMTU > 0:
		return problem(fmt.Sprintf("run `ip link set %s mtu %d` on each node, with its own interface, and keep that in its network settings; "+
			"or raise the MTU of the network between them", t.Uplink, seen.workingMTU),
			"the network between this node and %s loses full-size packets: %s has an MTU of %d, and %d bytes get through",
			t.Node, t.Uplink, t.MTU, seen.workingMTU)
	case seen.stage != noAnswer || seen.workingMTU > 0:
		return Result{Node: t.Node, Skipped: "small packets reach it, but its network agent does not answer"}
	case !seen.machineIsOn:
		return Result{Node: t.Node, Skipped: "it does not answer at " + t.Kubelet.Addr().String()}
	case seen.datagramPasses && tunnel && t.Offload:
		return problem("set `KUBE_TUNNEL_OFFLOAD: false`"+applyKey,
			"the tunnel to %s loses TCP but not packets without a checksum, so a network card's checksum offload is faulty", t.Node)
	case seen.datagramPasses:
		return problem(fmt.Sprintf("accept TCP port %d from the pod range in both nodes' firewalls", t.To.Port()),
			"UDP reaches %s through the pod network, but a firewall drops TCP to %s", t.Node, t.To)
	case seen.tunnelRefuses:
		return remote("%s refuses UDP port %d: its network agent has not made the tunnel, or its firewall rejects that port",
			t.Node, t.Tunnel.Port())
	case tunnel:
		return problem(fmt.Sprintf("open UDP port %d in both nodes' firewalls and between them; or set KUBE_TUNNEL_PORT to an open port",
			t.Tunnel.Port())+applyKey,
			"UDP port %d does not pass between this node and %s, so their pods cannot reach each other", t.Tunnel.Port(), t.Node)
	}
	return problem("let the pod range through both nodes' firewalls and the network between them; or set `KUBE_POD_NETWORK: vxlan`"+applyKey,
		"packets with pods' addresses do not pass between this node and %s", t.Node)
}
