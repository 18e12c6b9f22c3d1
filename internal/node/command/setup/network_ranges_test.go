package setup

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/node/network/podnet"
)

func TestARangeThatWouldCutTheMachineOffIsRefused(t *testing.T) {
	n := newNode(t)
	n.AddAddress("eth1", "10.244.3.7/23")
	n.AddRoute("10.50.3.0/24", "192.0.2.1")
	n.wantRefusal(master+"CLUSTER_IP_RANGE: 10.244.0.0/16", "pod range 10.244.0.0/16", "10.244.2.0/23 on eth1", "set CLUSTER_IP_RANGE")
	n.wantRefusal(master+"KUBE_CONTROLLER_MANAGER_ARGS: --cluster-cidr=10.244.2.0/24", "10.244.2.0/23 on eth1")
	n.wantRefusal(master+"SERVICE_CLUSTER_IP_RANGE: 10.50.0.0/16", "Service range", "route to 10.50.3.0/24")
	n.wantRefusal(master+"CLUSTER_IP_RANGE: 10.50.0.0/16", "route to 10.50.3.0/24")
	// Without the built-in network, that is the operator's route to another node's pods.
	n.configure(master + "CLUSTER_IP_RANGE: 10.50.0.0/16\nKUBE_BUILTINS: none")

	n.AddAddress("eth1", "fd00:1::7/64")
	// The fake kubelet follows the new address at its next call, which is not set-up's doing.
	n.Running()
	n.wantRefusal(master+"CLUSTER_IP_RANGE: 10.50.0.0/16,fd00:1::/56\nKUBE_BUILTINS: none", "fd00:1::/64 on eth1")
}

func TestAJoinIsRefusedForItsRangesAndABootNever(t *testing.T) {
	control, memberEnv := opened(t, "")
	member := control.another(t, "node2", "192.0.2.12")
	member.AddAddress("eth1", "10.100.0.7/24")
	member.wantRefusal(memberEnv, "Service range 10.96.0.0/12", "10.100.0.0/24 on eth1", "renumber")

	worker, env := control.worker(t, "node3", "192.0.2.13")
	worker.AddAddress("eth1", "10.244.200.7/24")
	worker.wantRefusal(env, "pod range 10.244.0.0/16", "10.244.200.0/24 on eth1", "renumber")
	worker.SetIdentity("node3", "192.0.2.13")
	worker.configure(env)

	for n, env := range map[*testNode]string{control: master, worker: env} {
		n.AddAddress("eth1", "10.244.0.7/16")
		n.Reboot()
		n.configure(env)
	}

	// As after a restore on another machine: it counts as a node, and has no bridge yet.
	control.Delete(podnet.File)
	if _, err := control.try(master); !strings.Contains(fmt.Sprint(err), "bridge would cut the machine off") || control.Exists(podnet.File) {
		t.Errorf("the bridge takes the router's address: %v", err)
	}
}
