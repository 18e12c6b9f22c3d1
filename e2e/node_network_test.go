//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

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

// The agent's every rule is tried in e2e/network. This has the real image, rights, runtime and kube-proxy, in both its modes.
func TestNodesShareAPodNetwork(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	ranges := []string{
		wholeCluster, "CLUSTER_IP_RANGE: 10.244.0.0/16,fd00:244::/56", "SERVICE_CLUSTER_IP_RANGE: 10.96.0.0/16,fd00:96::/112",
	}
	configureNode(master, append(ranges, "KUBE_BUILTINS: none")...)
	master.LoadWorkload()
	worker.LoadWorkload()
	c := podCluster{master}
	c.apply(clientManifest, "older", master.Name, testnode.WorkloadImage, "true")

	configureNode(master, append(ranges, "KUBE_BUILTINS: network, policy")...)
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
	worker.Reboot()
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
