//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const shopValuesFile = "/etc/kubernetes/values.d/shop.yaml"

// oneShopNode returns a bare node that has the files of that many versions.
func oneShopNode(t *testing.T, versions int) *testnode.Node {
	vendor := newShopVendor(t)
	var files []string
	for range versions {
		files = append(files, vendor.next(t))
	}
	n := testnode.Start(t, testnode.Bare)
	for _, file := range files {
		giveShop(n, file)
	}
	return n
}

func TestLongProductValues(t *testing.T) {
	t.Parallel()
	n := oneShopNode(t, 2)
	const newGreeting = "Welcome to Bergen"
	var orders string

	step(t, "bad values are refused before there is a cluster", func(t *testing.T) {
		n := n.For(t)
		n.WriteFile("/root/kube-env", testnode.KubeEnv(wholeCluster), 0o600)
		wantText(t, "the refusal", failureOf(t, n, "./"+shopFile(1)+" --env kube-env"), "missing property 'greeting'", "--values shop=FILE")
		for text, want := range map[string]string{
			"greeting: <b>Tromso</b>":                         "'/greeting': the value does not match",
			"greeting: Tromso\nexporter: {enabled: true}\r\n": "needs the image example.com/exporter:1",
		} {
			n.WriteFile("/root/bad.yaml", text, 0o600)
			said := failureOf(t, n, "./"+shopFile(1)+" --env kube-env --values shop=bad.yaml")
			wantText(t, "the refusal", said, want)
			wantNoValue(t, n, "Tromso", said)
		}
		n.Shell("test ! -e /etc/kubernetes/pki -a ! -e " + shopValuesFile)
		t.Log(asThePageSays(t, n, "site"))
		orders = awaitShop(t, n, n, 1, shopGreeting)
	})
	step(t, "values that crash the product are taken back, and not stored", func(t *testing.T) {
		n := n.For(t)
		n.WriteFile("/root/bad.yaml", "greeting: Crash please\n", 0o600)
		wantText(t, "the failure", failureOf(t, n, "hyperkube node configure --values shop=bad.yaml"),
			"bad greeting: [value of greeting]", "acme-shop 1.0.0 is running again")
		wantOrders(t, awaitShop(t, n, n, 1, shopGreeting), orders)
		wantText(t, "the file", n.Run("cat", shopValuesFile), shopGreeting)
	})
	step(t, "values from after an upgrade outlive going back", func(t *testing.T) {
		n := n.For(t)
		t.Log(asThePageSays(t, n, "update"))
		t.Log(asThePageSays(t, n, "values"))
		awaitShop(t, n, n, 2, newGreeting)
		t.Log(asThePageSays(t, n, "back"))
		wantOrders(t, awaitShop(t, n, n, 1, newGreeting), orders)
	})
	step(t, "an edit as Windows saves it is applied by itself", func(t *testing.T) {
		n := n.For(t)
		n.WriteFile(shopValuesFile, "\ufeff# Ours\r\ngreeting: Welcome to Narvik\r\n", 0o600)
		awaitShop(t, n, n, 1, "Welcome to Narvik")
		wantNoValue(t, n, "Welcome to")
	})
}

func TestLongProductOutlivesPowerCuts(t *testing.T) {
	t.Parallel()
	n := oneShopNode(t, 3)
	asThePageSays(t, n, "site")
	orders := awaitShop(t, n, n, 1, shopGreeting)
	// cutAt installs a version, and cuts the power once a command's output shows that it has come so far.
	cutAt := func(t *testing.T, version int, want string, command ...string) {
		n.For(t).Run("systemd-run", "hyperkube", "node", "install", "/root/"+shopFile(version))
		n.For(t).Await(want, command...)
		n.Reboot()
	}
	wantSettled := func(t *testing.T, version int) {
		n := n.For(t)
		awaitSetup(n)
		wantOrders(t, awaitShop(t, n, n, version, shopGreeting), orders)
		if history := shopHistory(n, "shop"); !strings.HasSuffix(history, "deployed") || strings.Contains(history, "pending") {
			t.Errorf("the revisions are %q", history)
		}
		t.Log(n.Await("", "hyperkube", "node", "status"))
	}
	step(t, "during a hook, which leaves Helm pending", func(t *testing.T) {
		cutAt(t, 2, "pending-upgrade", "kubectl", "get", "secrets", "--namespace=shop", "--show-labels")
		wantSettled(t, 1)
		n.For(t).Run("hyperkube", "node", "install", "/root/"+shopFile(2))
	})
	step(t, "while a crash loop is judged", func(t *testing.T) {
		cutAt(t, 3, shopCrash, "kubectl", "logs", "--namespace=shop", "orders-0")
		wantSettled(t, 2)
	})
}
