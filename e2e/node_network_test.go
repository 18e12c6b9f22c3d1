//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hyperpack/e2e/testnode"
)

// serverManifest has a pod that says who asks it. It is reached by its own addresses, a Service, a NodePort and a hostPort.
const serverManifest = `apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeName: %s
  containers:
  - name: server
    image: %s
    ports: [{name: web, containerPort: 8080, hostPort: 8888}]
    command:
    - sh
    - -c
    - |
      busybox mkdir /www/cgi-bin
      printf '#!/bin/sh\necho; echo "asked by $REMOTE_ADDR"\n' >/www/cgi-bin/who
      busybox chmod +x /www/cgi-bin/who
      exec busybox httpd -f -p 8080 -h /www
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {type: NodePort, selector: {app: server}, ports: [{port: 80, targetPort: web, nodePort: 30080}]}
`

// clientManifest has a pod that does not count as started, and so has no address in the API, until a command succeeds.
const clientManifest = `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeName: %[2]s
  containers: [{name: client, image: %[3]s, lifecycle: {postStart: {exec: {command: [sh, -c, %[4]q]}}}}]
`

const policyManifest = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: server}
spec:
  podSelector: {matchLabels: {app: server}}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: web}]}]
`

// podCluster is a control plane, from which its pods are driven.
type podCluster struct{ *testnode.Node }

func (c podCluster) apply(manifest string, values ...any) {
	c.WriteFile("/root/objects.yaml", fmt.Sprintf(manifest, values...), 0o644)
	c.Await("", "hyperkube", "kubectl", "apply", "--filename=/root/objects.yaml")
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod", "--all")
}

func (c podCluster) addresses(pod string) []string {
	return strings.Fields(c.Kubectl("get", "pod", pod, "--output=jsonpath={.status.podIPs[*].ip}"))
}

// await has a pod ask the server at an address until the answer, or the failure, holds want.
func (c podCluster) await(want, pod, host, port string) {
	c.Await(want, "hyperkube", "kubectl", "exec", pod, "--", "sh", "-c",
		"busybox timeout 2 busybox wget -qO- http://"+net.JoinHostPort(host, port)+"/cgi-bin/who || echo no answer")
}

// seesOwnAddresses requires that the server sees a pod's own address, in each family.
func (c podCluster) seesOwnAddresses(pod string) {
	for i, server := range c.addresses("server") {
		c.await(c.addresses(pod)[i]+"]", pod, server, "8080")
	}
}

// behindNAT gives a machine the same address as every other on its default route, which leads nowhere.
const behindNAT = `ip link add nat0 up type veth peer name nat1; ip link set nat1 up
	ip address add 172.16.9.15/24 dev nat0; ip route replace default via 172.16.9.2`

// closeInput is what ufw comes to, with no port opened.
const closeInput = `for program in iptables ip6tables; do
		$program -A INPUT -i lo -j ACCEPT; $program -A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
		$program -P INPUT DROP
	done; ip6tables -A INPUT -p ipv6-icmp -j ACCEPT`

// advertise has one node call itself an IPv6 router until another has taken it for its default route.
func advertise(t *testing.T, router, host *testnode.Node) {
	const lifetime = 0x20 // Times 256 seconds.
	everyone := "ff02::1%" + router.Run("cat", "/sys/class/net/eth0/ifindex")
	testnode.Until(t, "the advertised route", func() error {
		connection, err := router.Dialer()(t.Context(), "ip6:58", everyone)
		if err != nil {
			return err
		}
		defer connection.Close()
		socket, err := connection.(*net.IPConn).SyscallConn()
		must(t, err)
		must(t, socket.Control(func(fd uintptr) {
			must(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255))
		}))
		if _, err := connection.Write([]byte{0: 134, 6: lifetime, 15: 0}); err != nil {
			return err
		}
		_, err = host.Try("sh", "-c", "ip -6 route show default | grep 'proto ra'")
		return err
	})
}

// The agent's every rule is tried in e2e/network. This has the real image, rights, runtime and kube-proxy, in both its modes.
func TestNodesShareAPodNetwork(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	advertise(t, worker, master)
	master.Shell(behindNAT + "\n" + closeInput)
	worker.Shell(behindNAT)
	ranges := []string{
		wholeCluster, "KUBERNETES_MASTER_NAME: " + master.IP,
		"CLUSTER_IP_RANGE: 10.244.0.0/16,fd00:244::/56", "SERVICE_CLUSTER_IP_RANGE: 10.96.0.0/16,fd00:96::/112",
	}
	configureNode(master, append(ranges, "KUBE_BUILTINS: none")...)
	master.LoadWorkload()
	worker.LoadWorkload()
	c := podCluster{master}
	c.apply(clientManifest, "older", master.Name, testnode.WorkloadImage, "true")

	configureNode(master, append(ranges, "KUBE_BUILTINS: network, policy")...)
	step(t, "the host keeps its advertised route, and check names the ports that its firewall closes", func(t *testing.T) {
		master := master.For(t)
		wantText(t, "the IPv6 routes", master.Run("ip", "-6", "route", "show", "default"), "proto ra")
		master.Shell("test $(cat /proc/sys/fs/inotify/max_user_instances) -ge 8192")
		wantText(t, "the report", master.Run("hyperkube", "node", "check"),
			"closes 6443/tcp (the API server), 10250/tcp (the kubelet), 4789/udp (the pod network)")
		master.Shell("for port in tcp/6443 tcp/10250 udp/4789; do iptables -A INPUT -i eth0 -p ${port%/*} --dport ${port#*/} -j ACCEPT; done")
		wantText(t, "the report", master.Run("hyperkube", "node", "check"), "closes 10241/tcp")
		master.Shell("iptables -A INPUT -i eth0 -p tcp --dport 10241 -j ACCEPT")
		wantText(t, "the report", master.Run("hyperkube", "node", "check"), "closes no port")
		master.Run("nft", "add table inet site; add chain inet site in { type filter hook forward priority 0; policy drop; }")
		wantText(t, "the report", master.Run("hyperkube", "node", "check"), "the nftables table inet site drops")
		master.Run("nft", "delete table inet site")
	})
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"),
		"KUBE_PROXY_MODE: nftables")
	c.apply(serverManifest, worker.Name, testnode.WorkloadImage)
	service := master.Kubectl("get", "service", "server", "--output=jsonpath={.spec.clusterIP}")

	step(t, "a pod from before the network reaches another node's, by every way", func(t *testing.T) {
		c := podCluster{master.For(t)}
		if addresses := c.addresses("server"); len(addresses) != 2 {
			t.Fatalf("the server has the addresses %v", addresses)
		}
		c.seesOwnAddresses("older")
		c.await(c.addresses("older")[0]+"]", "older", service, "80")
		for _, from := range []string{"older", "server"} {
			for _, to := range [][2]string{{service, "80"}, {master.IP, "30080"}, {worker.IP, "30080"}, {worker.IP, "8888"}} {
				c.await("asked by", from, to[0], to[1])
			}
		}
		awaitWeb(master.For(t), "http://"+service)
		awaitWeb(worker.For(t), "http://"+master.IP+":30080")
		wantText(t, "the pod's interface", c.Kubectl("exec", "server", "--", "busybox", "ip", "link", "show", "eth0"), "mtu 1450")
	})
	step(t, "nodes meet by their own addresses, a pod reaches its node, and the LAN reaches no pod", func(t *testing.T) {
		c, worker := podCluster{master.For(t)}, worker.For(t)
		wantText(t, "the Nodes' addresses", c.Kubectl("get", "nodes", "--output=jsonpath={.items[*].status.addresses}"), master.IP, worker.IP)
		c.Kubectl("exec", "older", "--", "busybox", "timeout", "20", "busybox", "wget", "-qO-", "http://"+master.IP+":10256/healthz")
		server := c.addresses("server")[0]
		wantText(t, "the bridge's ports", worker.Run("nft", "list", "table", "bridge", "hyperkube-ports"), "ip saddr "+server+" ")
		c.Run("ip", "route", "add", server, "via", worker.IP)
		wantRefusal(t, c.Node, "timed out", "curl", "--silent", "--show-error", "--max-time", "2", "http://"+server+":8080")
		awaitWeb(c.Node, "http://"+worker.IP+":8888")
		c.Run("ip", "route", "delete", server)
	})
	step(t, "a policy lets in only its peer, which has a network from its first moment", func(t *testing.T) {
		c := podCluster{master.For(t)}
		c.apply(policyManifest)
		c.await("no answer", "older", service, "80")
		c.await("no answer", "server", c.addresses("older")[0], "8080")
		c.apply(clientManifest, "friend", worker.Name, testnode.WorkloadImage,
			"until busybox timeout 1 busybox wget -qO- http://"+service+"; do busybox sleep 0.1; done")
		c.seesOwnAddresses("friend")
		c.Kubectl("label", "pod", "older", "app=friend", "--overwrite")
		c.seesOwnAddresses("older")
		c.Kubectl("label", "pod", "older", "app-")
	})
	// Without its cable, the node cannot start its agent.
	worker.Unplug()
	worker.Reboot()
	worker.Await(`iifname "cni0" drop`, "nft", "list", "table", "inet", "hyperkube")
	worker.Plug()
	step(t, "all is back after a power cut", func(t *testing.T) {
		c := podCluster{master.For(t)}
		awaitSetup(worker.For(t))
		c.await("asked by", "friend", service, "80")
		c.await("no answer", "older", service, "80")
		c.Kubectl("delete", "networkpolicy", "server")
		c.await("asked by", "older", service, "80")
	})

	const left = `echo "<$(ip route show proto 104; ip -brief link show type vxlan; nft list tables | grep hyperkube)>"`
	configureNode(master, append(ranges, "KUBE_BUILTINS: none")...)
	for _, n := range []*testnode.Node{master, worker} {
		n.Await("<table inet hyperkube-nat>", "sh", "-c", left)
	}
	worker.Run("hyperkube", "node", "reset", "--yes")
	wantText(t, "what a reset leaves", worker.Run("sh", "-c", left), "<>")
}
