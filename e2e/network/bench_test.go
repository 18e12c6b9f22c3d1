//go:build e2e

package network

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/testkit/fakeapi"
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// hundredPolicies all select the pod named server, and each lets in pods of another name. The last lets in client.
func hundredPolicies() (policies []fakeapi.Object) {
	for i := range 100 {
		policy := fakeapi.AllowOnly("x", "server", fmt.Sprint("app-", i))
		if i == 99 {
			policy = fakeapi.AllowOnly("x", "server", "client")
		}
		policy.Name = fmt.Sprintf("policy-%02d", i)
		policies = append(policies, policy)
	}
	return policies
}

// sink returns what measures the bytes a second of one TCP stream from a client to the place.
func (p *place) sink() func(client *place) float64 {
	listener := p.listen(netip.AddrPortFrom(p.addresses[0], 5201).String())
	return func(client *place) float64 {
		var connection net.Conn
		must(p.t, client.within(func() (err error) { connection, err = net.Dial("tcp", listener.Addr().String()); return err }))
		defer connection.Close()
		go func() {
			for block := make([]byte, 128<<10); ; {
				if _, err := connection.Write(block); err != nil {
					return
				}
			}
		}()
		accepted, err := listener.Accept()
		must(p.t, err)
		defer accepted.Close()
		start := time.Now()
		must(p.t, accepted.SetDeadline(start.Add(300*time.Millisecond)))
		// The wrappers keep io.Discard's small buffer out of it.
		received, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{accepted}, make([]byte, 128<<10))
		return float64(received) / time.Since(start).Seconds()
	}
}

// BenchmarkThroughput compares pod to pod, under 100 policies, with node to node. The cable is as fast as the
// processor, so all that the pods' path costs shows.
func BenchmarkThroughput(b *testing.B) {
	for _, mode := range []struct {
		name, flags string
		mtu         int
	}{{"routes", "--network=routes", 1500}, {"vxlan", "--network=vxlan", 1450}, {"offload", "--network=vxlan --tunnel-offload", 1450}} {
		b.Run(mode.name, func(b *testing.B) {
			l := newLab(b)
			one, two := l.hosts[0], l.hosts[1]
			client, server := one.podWithMTU("client", mode.mtu), two.podWithMTU("server", mode.mtu).serve()
			l.api.Put(append(hundredPolicies(),
				fakeapi.Pod("x", "client", one.name, client.texts()...), fakeapi.Pod("x", "server", two.name, server.texts()...))...)
			l.start("--policy "+mode.flags, one, two)
			client.reaches(server, client.addresses)
			toNode, toPod := two.sink(), server.sink()
			ratio := func() float64 {
				var ratios []float64
				for range 15 {
					ratios = append(ratios, toPod(client)/toNode(&one.place))
				}
				return median(ratios)
			}
			b.ReportMetric(ratio(), "of-node-to-node")
			b.ReportMetric(toNode(&one.place)*8/1e9, "node-Gbit/s")
			b.ReportMetric(toPod(client)*8/1e9, "pod-Gbit/s")
			// Where the rest goes: the same with none of our rules, and then with a bridge that skips netfilter.
			for _, h := range l.hosts {
				h.stop()
				h.shell("nft flush ruleset")
			}
			b.ReportMetric(ratio(), "with-no-rules")
			for _, h := range l.hosts {
				h.shell("sysctl net.bridge.bridge-nf-call-iptables=0")
			}
			b.ReportMetric(ratio(), "with-no-br_netfilter")
		})
	}
}

// crowd returns Nodes, and five pods on each, which the hundred policies let in.
func crowd(nodes int) (objects []fakeapi.Object) {
	for i := range nodes {
		name, prefix := fmt.Sprint("node-", i), fmt.Sprintf("10.%d.%d.", 130+i/250, i%250)
		objects = append(objects, fakeapi.Node(name, []string{fmt.Sprintf("198.18.%d.%d", i/250, 1+i%250)}, prefix+"0/24"))
		for j := range 5 {
			pod := fakeapi.Pod("x", fmt.Sprint(name, "-", j), name, fmt.Sprint(prefix, 2+j))
			pod.Labels = map[string]string{"name": fmt.Sprint("app-", (5*i+j)%99), "pod-template-hash": "5d8f7c9b6d"}
			// A real pod is some kilobytes, which the agent must not keep.
			pod.Annotations = map[string]string{"bulk": strings.Repeat("x", 4096)}
			objects = append(objects, pod)
		}
	}
	return objects
}

// answers returns the seconds from a change until a datagram gets from the place to the server and back.
func (p *place) answers(server *place, change func()) float64 {
	var near, far net.PacketConn
	must(p.t, p.within(func() (err error) { near, err = net.ListenPacket("udp4", ":0"); return err }))
	defer near.Close()
	must(p.t, server.within(func() (err error) { far, err = net.ListenPacket("udp4", server.texts()[0]+":0"); return err }))
	defer far.Close()
	go func() {
		for {
			_, from, err := far.ReadFrom(make([]byte, 1))
			if err != nil {
				return
			}
			_, _ = far.WriteTo([]byte{0}, from)
		}
	}()
	start := time.Now()
	for change(); time.Since(start) < time.Minute; {
		_, _ = near.WriteTo([]byte{0}, far.LocalAddr())
		must(p.t, near.SetReadDeadline(time.Now().Add(2*time.Millisecond)))
		if _, _, err := near.ReadFrom(make([]byte, 1)); err == nil {
			return time.Since(start).Seconds()
		}
	}
	p.t.Fatalf("%s never reached %s", p.name, server.name)
	return 0
}

// BenchmarkLargeCluster times the slowest of five new pods and new nodes, until traffic flows, and takes the
// peak memory of the agent that enforces the policies.
func BenchmarkLargeCluster(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			l := newLab(b)
			one, two := l.hosts[0], l.hosts[1]
			client, server := one.pod("client"), two.pod("server").serve()
			l.useAPIServer()
			l.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "x"}})
			clientPod := fakeapi.Pod("x", "client", one.name, client.texts()...)
			l.api.Put(clientPod, fakeapi.Pod("x", "server", two.name, server.texts()...))
			l.api.Put(slices.Concat(crowd(nodes), hundredPolicies())...)
			l.start("--policy --network=vxlan", one, two)
			slowest := func(object fakeapi.Object) (seconds float64) {
				for range 5 {
					l.api.Delete(object)
					client.loses(server)
					seconds = max(seconds, client.answers(server, func() { l.api.Put(object) }))
				}
				return seconds
			}
			b.ReportMetric(slowest(clientPod), "s/new-pod")
			b.ReportMetric(slowest(one.object), "s/new-node")
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", two.agent.Process.Pid))
			must(b, err)
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			var kibibytes float64
			_, err = fmt.Sscan(peak, &kibibytes)
			must(b, err)
			b.ReportMetric(kibibytes/1024, "peak-MiB")
		})
	}
}
