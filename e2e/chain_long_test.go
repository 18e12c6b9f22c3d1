//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// nextOn builds the shop's next version on a version of Kubernetes.
func (v *shopVendor) nextOn(t *testing.T, kubernetes string) string {
	t.Helper()
	v.shell(t, "sed -i '/^kubernetes:/d' hyperpack.yaml; echo 'kubernetes: "+kubernetes+"' >>hyperpack.yaml\n"+
		"sed -i 's/tag: [^}]*/tag: "+kubernetes+"/' storage.yaml")
	v.kubernetes = kubernetes
	if v.built == 2 {
		// Version 3 is the one that crashes.
		v.built++
		v.shell(t, "sed -i 's/2.0.0/3.0.0/g' hyperpack.yaml")
	}
	return v.next(t)
}

func TestLongOneCommandCrossesTwoMinorVersions(t *testing.T) {
	t.Parallel()
	vendor, newest := newShopVendor(t), readRelease(t, dist(t)).Kubernetes
	first := vendor.nextOn(t, tested(-2))
	vendor.nextOn(t, tested(-1))
	fourth := vendor.nextOn(t, newest)
	vendor.next(t)
	files := []string{vendor.delta(t, 4, 5), vendor.delta(t, 1, 2), fourth}
	master, worker := testnode.Start(t, testnode.Bare), testnode.Start(t, testnode.Bare)
	testnode.Link(master, worker)
	giveShop(master, first)
	giveShop(worker, first)
	command := "hyperkube node rollout"
	for _, file := range files {
		giveShop(master, file)
		command += " /root/" + filepath.Base(file)
	}
	asThePageSays(t, master, "site")
	asThePageSays(t, worker, "worker", "ADDRESS="+master.IP, "TOKEN="+master.Run("hyperkube", "node", "token"))
	orders := awaitShop(t, worker, master, 1, shopGreeting)
	wantKubelets := func(t *testing.T, onMaster, onWorker string) {
		t.Helper()
		for n, want := range map[*testnode.Node]string{master: onMaster, worker: onWorker} {
			master.For(t).Await(want, "kubectl", "get", "node", n.Name, "--output=jsonpath={.status.nodeInfo.kubeletVersion}")
		}
	}

	step(t, "a chain with a gap is refused before its first step", func(t *testing.T) {
		gap := strings.TrimSuffix(command, " /root/"+filepath.Base(fourth))
		wantText(t, "the refusal", failureOf(t, master.For(t), gap), "nothing was changed", "needs acme-shop 4.0.0")
		wantKubelets(t, tested(-2), tested(-2))
	})
	step(t, "it is stopped in its second step, which the first step's binary takes", func(t *testing.T) {
		atLength(t, master, command+` >/root/said 2>&1 &
			until grep -q '2/2.*acme-shop 4.0.0' /root/said; do kill -0 $! || { cat /root/said; exit 1; }; sleep 0.1; done
			"/proc/$(systemctl show --value --property=MainPID hyperkube-rollout)/exe" kubelet --version
			systemctl stop hyperkube-rollout; wait $! || true; cat /root/said`, "Kubernetes "+tested(-1), "every node runs acme-shop 2.0.0")
		wantKubelets(t, newest, tested(-1))
	})
	step(t, "the same command goes on from there", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		said := atLength(t, master, command, master.Name+": already runs acme-shop 4.0.0", "every node runs acme-shop 4.0.0", "every node runs acme-shop 5.0.0")
		if strings.Contains(said, "every node runs acme-shop 2.0.0") {
			t.Error("it took the first step again")
		}
		wantKubelets(t, newest, newest)
		wantOrders(t, awaitShop(t, worker, master, 5, shopGreeting), orders)
		history := master.Run("hyperkube", "helm", "--namespace=shop", "history", "shop")
		for _, version := range []int{1, 2, 4, 5} {
			wantText(t, "the chart's history", history, fmt.Sprintf("shop-%d.0.0", version))
		}
		for _, n := range []*testnode.Node{master, worker} {
			wantText(t, "the status", n.Await("", "hyperkube", "node", "status"), "acme-shop 5.0.0")
		}
		wantNoTrace(t, master, master, worker)
	})
}
