package loadbalancer

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
)

// stillUsed is how long a port counts as the host's after its server has stopped.
const stillUsed = 2 * time.Minute

// reserved returns the ports that are never given away, even while nothing listens: SSH's and Kubernetes' own.
func reserved() []port {
	ports := []port{"TCP/22", "TCP/2379", "TCP/2380", "TCP/10250"}
	for _, server := range component.Servers() {
		ports = append(ports, portOf(corev1.ProtocolTCP, int32(server.Server.Health.Port)))
	}
	return ports
}

// checkPorts returns, for each of these ports, what uses it on this node, or "".
func (n *nodeAgent) checkPorts(ctx context.Context, kubelet *kube.Client, wanted []port) (map[port]string, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	pods, err := kubelet.Pods("").All(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.node})
	if err != nil {
		return nil, err
	}
	hostPorts := map[port]string{}
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, p := range container.Ports {
				if p.HostPort != 0 && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
					hostPorts[portOf(p.Protocol, p.HostPort)] = "a hostPort of the pod " + pod.Namespace + "/" + pod.Name
				}
			}
		}
	}
	now := n.m.Clock.Now()
	for file, protocol := range map[string]corev1.Protocol{"tcp": "TCP", "tcp6": "TCP", "udp": "UDP", "udp6": "UDP"} {
		for _, p := range listening(n.m.Text("/proc/net/"+file), protocol) {
			if slices.Contains(wanted, p) {
				n.lastUsed[p] = now
			}
		}
	}
	users := map[port]string{}
	for _, p := range wanted {
		switch last, seen := n.lastUsed[p]; {
		case n.m.Exists("/sys/class/net/kube-ipvs0"):
			// IPVS would put each node's address on every other node.
			users[p] = "not available while kube-proxy uses IPVS"
		case slices.Contains(reserved(), p):
			users[p] = "reserved for the host"
		case seen && now.Sub(last) < stillUsed:
			users[p] = "used by a program of the host"
		default:
			users[p] = hostPorts[p]
		}
	}
	return users, nil
}

// listening reads one of the kernel's tables of sockets. It leaves out those on loopback, which a Service does not affect.
func listening(table string, protocol corev1.Protocol) (ports []port) {
	const tcpListen, udpUnconnected = "0A", "07"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != map[corev1.Protocol]string{"TCP": tcpListen, "UDP": udpUnconnected}[protocol] {
			continue
		}
		host, hexPort, _ := strings.Cut(fields[1], ":")
		address, _ := hex.DecodeString(host)
		// The kernel prints each 32 bits of an address as a number in the processor's byte order.
		for i := 0; i+4 <= len(address); i += 4 {
			binary.NativeEndian.PutUint32(address[i:], binary.BigEndian.Uint32(address[i:]))
		}
		ip, ok := netip.AddrFromSlice(address)
		if number, err := strconv.ParseUint(hexPort, 16, 16); ok && err == nil && !ip.Unmap().IsLoopback() {
			ports = append(ports, portOf(protocol, int32(number)))
		}
	}
	return ports
}
