//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"hyperpack/e2e/testnode"
)

func TestLongTheMinorAfterTheDefault(t *testing.T) {
	vendor, next := newShopVendor(t), tested(1)
	first, second := vendor.next(t), vendor.nextOn(t, next)
	vendor.shell(t, "hyperpack build --only bin --output programs")
	nextDist := filepath.Join(vendor.dir, "programs")
	run(t, hyperpack(t), "verify", nextDist)
	checkUpstreamVersions(t, nextDist)
	checkBundled(t, nextDist)

	step(t, "a host's containerd that is too old is refused before any change", func(t *testing.T) {
		n := nodeWithBundle(t, dist(t))
		configureNode(n, controlPlane)
		giveShop(n, second)
		const kubelet = "systemctl show --value --property=MainPID kubelet"
		before := n.Shell(kubelet)
		for _, verb := range []string{"install", "rollout"} {
			wantText(t, "the refusal", failureOf(t, n, "hyperkube node "+verb+" "+shopFile(2)), "the host has containerd 1.7", "upgrade containerd first")
		}
		if n.Shell(kubelet) != before {
			t.Error("the kubelet was restarted")
		}
		wantText(t, "the version", n.Run("hyperkube", "kubelet", "--version"), tested(0))
	})
	step(t, "it boots to Ready", func(t *testing.T) {
		n := testnode.Start(t, testnode.Bare)
		giveShop(n, second)
		asThePageSays(t, n, "site", "cp "+shopFile(2)+" "+shopFile(1))
		awaitShop(t, n, n, 2, shopGreeting)
		wantText(t, "the versions", n.Run("hyperkube", "kubectl", "version"), "Server Version: "+next)
		n.Await(n.Name, "hyperkube", "kubectl", "top", "node")
		n.Await("", "hyperkube", "node", "check")
	})
	step(t, "a cluster with a product rolls out to it by a delta", func(t *testing.T) {
		delta := vendor.delta(t, 1, 2)
		master, worker := testnode.Start(t, testnode.Bare), testnode.Start(t, testnode.Bare)
		testnode.Link(master, worker)
		giveShop(master, first)
		giveShop(worker, first)
		giveShop(master, delta)
		asThePageSays(t, master, "site")
		asThePageSays(t, worker, "worker", "ADDRESS="+master.IP, "TOKEN="+master.Run("hyperkube", "node", "token"))
		orders := awaitShop(t, worker, master, 1, shopGreeting)
		atLength(t, master, "hyperkube node rollout /root/"+filepath.Base(delta), "every node runs acme-shop 2.0.0")
		wantOrders(t, awaitShop(t, worker, master, 2, shopGreeting), orders)
		for _, n := range []*testnode.Node{master, worker} {
			master.Await(next, "kubectl", "get", "node", n.Name, "--output=jsonpath={.status.nodeInfo.kubeletVersion}")
			n.Await("", "hyperkube", "node", "check")
		}
	})
}
