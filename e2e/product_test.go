//go:build e2e

package e2e

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/node/state"
)

// shopHistory returns the status of each revision of a chart.
func shopHistory(n *testnode.Node, chart string) string {
	return n.Shell(`hyperkube helm -n ` + chart + ` history ` + chart + ` -o yaml | sed -n 's/^ *status: //p' | tr '\n' ' '`)
}

func wantHistory(t *testing.T, n *testnode.Node, chart, want string) {
	t.Helper()
	if got := shopHistory(n, chart); got != want {
		t.Errorf("the revisions of %s are %q, want %q", chart, got, want)
	}
}

func wantOrders(t *testing.T, got, want string) {
	t.Helper()
	if got != want || len(got) < 32 {
		t.Errorf("the orders are %q, want %q", got, want)
	}
}

// failureOf runs a script that must fail, and returns all that it printed.
func failureOf(t *testing.T, n *testnode.Node, script string) string {
	t.Helper()
	output, err := n.Try("sh", "-ec", "exec 2>&1; cd /root; "+script)
	if err == nil {
		t.Fatalf("%s succeeded:\n%s", script, output)
	}
	t.Log(output)
	return output
}

func wantNoValue(t *testing.T, n *testnode.Node, value string, said ...string) {
	t.Helper()
	said = append(said, n.Shell("journalctl --no-pager; hyperkube node status 2>&1 || true; cat /run/hyperkube/*.json /run/hyperkube/*.log /run/motd.d/* 2>&1 || true"))
	for line := range strings.Lines(strings.Join(said, "\n")) {
		if strings.Contains(line, value) {
			t.Errorf("a site's value shows in: %s", line)
		}
	}
}

func TestAProductGoesFromAChartToASite(t *testing.T) {
	t.Parallel()
	vendor := newShopVendor(t)
	files := []string{vendor.next(t), vendor.next(t), vendor.next(t)}
	files[1] = vendor.delta(t, 1, 2)
	master, worker := testnode.Start(t, testnode.Bare), testnode.Start(t, testnode.Bare)
	testnode.Link(master, worker)
	for _, file := range files {
		giveShop(master, file)
	}
	giveShop(worker, files[0])
	var orders string

	step(t, "one command makes an application that another machine reaches", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		t.Log(asThePageSays(t, master, "site"))
		// The verdict has been given, so nothing is waited for.
		wantText(t, "the pods", master.Kubectl("get", "statefulset/orders", "--namespace=shop"), "1/1")
		orders = awaitShop(t, worker, master, 1, shopGreeting)
		wantText(t, "the status and the history", asThePageSays(t, master, "look"), "acme-shop 1.0.0", "shop-1.0.0", "deployed")
	})
	step(t, "a worker joins, and runs it too", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		token := master.Shell(commandsOf(t, operatorPage, "token"))
		asThePageSays(t, worker, "worker", "ADDRESS="+master.IP, "TOKEN="+token)
		master.Await("true", "kubectl", "get", "pods", "--namespace=shop", "--selector=app=web", "--field-selector=spec.nodeName="+worker.Name,
			"--output=jsonpath={.items[*].status.containerStatuses[*].ready}")
		wantOrders(t, awaitShop(t, master, worker, 1, shopGreeting), orders)
	})
	step(t, "version 2 rolls out by a delta with the site's values, and restarts no part of Kubernetes", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		processes := func() map[string]string {
			pids := serverPIDs(t, master)
			for _, name := range []string{"containerd", "kubelet", "kube-proxy"} {
				pids["the worker's "+name] = serverPID(t, worker, name)
			}
			return pids
		}
		// This takes a field from Helm, which must be no failure.
		master.Kubectl("scale", "--namespace=shop", "statefulset/orders", "--replicas=0")
		before, start := processes(), time.Now()
		atLength(t, master, "hyperkube node rollout /root/"+filepath.Base(files[1]), worker.Name+": rebuilding acme-shop 2.0.0")
		t.Logf("the rollout took %s", time.Since(start).Round(time.Second))
		if after := processes(); !maps.Equal(before, after) {
			t.Errorf("the processes were %v, and are %v", before, after)
		}
		wantOrders(t, awaitShop(t, worker, master, 2, shopGreeting), orders)
		wantText(t, "the hook's log", master.Kubectl("logs", "--namespace=shop", "job/migrate"), "migrated to 2.0.0")
		wantText(t, "a field of the upgraded CRD", master.Kubectl("get", "--namespace=shop", "coupon/welcome", "--output=yaml"), "since2: ten percent")
		wantRefusal(t, master, "not found", "kubectl", "get", "--namespace=shop", "configmap/only-in-1")
		wantHistory(t, master, "shop", "superseded deployed")
		wantHistory(t, master, "storage", "deployed")
	})
	step(t, "version 3 crash-loops, and version 2 serves again with its data", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		keys := func() string {
			return master.Run("cat", state.TrustFile.Path) + worker.Run("cat", state.TrustFile.Path)
		}
		before := keys()
		said := failureOf(t, master, "hyperkube node rollout "+shopFile(3))
		if after := keys(); after != before {
			t.Errorf("the nodes trusted %s, and trust %s", before, after)
		}
		wantText(t, "the failure", said, "StatefulSet shop/orders", shopCrash+" for [value of greeting]")
		wantText(t, "the pods", master.Kubectl("get", "statefulset/orders", "--namespace=shop"), "1/1")
		wantOrders(t, awaitShop(t, worker, master, 2, shopGreeting), orders)
		master.Kubectl("get", "--namespace=shop", "persistentvolumeclaim/only-in-3", "crd/refunds.shop.example.com")
		wantRefusal(t, master, "not found", "kubectl", "get", "--namespace=shop", "configmap/only-in-3")
		for _, n := range []*testnode.Node{master, worker} {
			wantText(t, "the status", n.Await("", "hyperkube", "node", "status"), "acme-shop 2.0.0")
		}
		master.Run("hyperkube", "node", "configure")
		wantHistory(t, master, "shop", "superseded superseded superseded deployed")
		report := master.Shell("hyperkube node report /root/report.tar.gz; tar -tf /root/report.tar.gz; tar -xOf /root/report.tar.gz")
		wantText(t, "the report", report, "product/shop/events.txt", "kind: StatefulSet", "migrated to 3.0.0", "logs/storage_")
		wantNoValue(t, master, shopGreeting, said, report)
	})
}
