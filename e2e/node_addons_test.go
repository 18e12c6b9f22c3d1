//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const (
	siteDir       = "/etc/kubernetes/addons.d/"
	addonPassword = "tangerine-marmalade"
)

// shopAddon is a vendor's add-on, in one version. Its pods are never made, so it needs no image.
const shopAddon = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, labels: {version: v%[1]d}}
spec: {rules: [{host: vendor.test}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  paused: true
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: shop, image: "example.test/shop:%[1]d", env: [{name: COLOUR, value: grey}]}]}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: ` + addonPassword + `, user: vendor}
`

func siteIngress(host string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {rules: [{host: " + host + "}]}}\n"
}

func siteDeployment(spec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {" + spec + "}}\n"
}

func siteSettings(data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {" + data + "}}\n"
}

// shopRelease has a hyperpack build a revision with that version of the add-on, from a release's programs.
func shopRelease(t *testing.T, packager, programs string, version int) string {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/shop.yaml", fmt.Appendf(nil, shopAddon, version), 0o644))
	must(t, os.WriteFile(dir+"/hyperpack.yaml", fmt.Appendf(nil, "revision: %d\naddons: {shop: shop.yaml}\n", version), 0o644))
	run(t, "env", "--chdir", dir, packager, "build", "--prebuilt", filepath.Join(programs, "bin"), "--only", "bin,bundle")
	return dir + "/dist"
}

func fieldOf(object, path string) []string {
	return []string{"kubectl", "get", object, "--output=jsonpath=<" + path + ">"}
}

var (
	shopHost = fieldOf("ingress/shop", "{.spec.rules[*].host}")
	shopPods = fieldOf("deployment/shop", "{.spec.replicas} {.spec.template.spec.containers[*].image} {.spec.template.spec.containers[*].env[*].value}")
	siteData = fieldOf("configmap/site", "{.data}")
)

func wantSecretKept(t *testing.T, n *testnode.Node) {
	t.Helper()
	const search = "grep -rls --include='*.json' --include='*.yaml' " + addonPassword + " /usr/lib/hyperkube* /etc/kubernetes /var/lib/hyperkube /run/hyperkube || true"
	wantText(t, "what root finds", n.Shell(search), "/usr/lib/hyperkube/release.json", "/etc/kubernetes/addons/shop.yaml")
	if open := n.Run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-c", search); open != "" {
		t.Errorf("every user can read the Secret in:\n%s", open)
	}
	report := n.Shell("cd /root; rm -f report.tgz; hyperkube node report report.tgz; tar -xzOf report.tgz")
	if !strings.Contains(report, `"name": "shop"`) || strings.Contains(report, addonPassword) {
		t.Error("the report must name the add-on, and must not hold its Secret")
	}
}

// proveSlowCopyWaits needs a control plane.
func proveSlowCopyWaits(t *testing.T, n *testnode.Node) {
	n.WriteFile(siteDir+"comments.yaml", "# nothing yet\n", 0o644)
	// The first half is a valid policy, which admits everyone.
	n.WriteFile("/root/slow.sh", `exec >`+siteDir+`slow.yaml
printf 'apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: slow}\nspec:\n  podSelector: {matchLabels: {app: slow}}\n  ingress:\n  - from:\n'
until test -e /root/go-on; do sleep 0.2; done
printf '    - podSelector: {matchLabels: {app: friend}}\n'`, 0o644)
	n.Run("systemd-run", "sh", "/root/slow.sh")
	n.Await("waiting for its writer", "sh", "-c", "hyperkube node status || true")
	wantRefusal(t, n, "not found", "kubectl", "get", "networkpolicy", "slow")
	n.Run("touch", "/root/go-on")
	n.Await("<1 friend>", fieldOf("networkpolicy/slow", "{.metadata.generation} {.spec.ingress[0].from[0].podSelector.matchLabels.app}")...)
	n.Await("comments.yaml your file healthy", "sh", "-c", "hyperkube node status | tr -s ' '")
}

func TestLongAddonsAcrossReleases(t *testing.T) {
	t.Parallel()
	checkout := released(t)
	old := shopRelease(t, checkout+"/build/hyperpack", checkout+"/dist", 1)
	next := shopRelease(t, hyperpack(t), dist(t), 2)
	n := nodeWithBundle(t, old)
	n.Copy(bundleIn(next), "/root/next.tar.zst")
	configureNode(n, controlPlane, "KUBE_ADDONS: shop")
	n.WriteFile(siteDir+"host.yaml", siteIngress("site.test"), 0o644)
	n.WriteFile(siteDir+"settings.yaml", siteSettings("a: one, b: two"), 0o644)
	n.Await("<site.test>", shopHost...)
	n.Await("two", siteData...)

	step(t, "the site's host outlives the released installer's upgrade, and never changes", func(t *testing.T) {
		n := n.For(t)
		generation := n.Run(fieldOf("ingress/shop", "{.metadata.generation}")...)
		n.Run("hyperkube", "node", "install", "/root/next.tar.zst")
		wantText(t, "the Ingress", n.Run(fieldOf("ingress/shop", "{.spec.rules[*].host} {.metadata.labels.version}")...), "<site.test v2>")
		awaitVerification(n)
		wantText(t, "its generation", n.Run(fieldOf("ingress/shop", "{.metadata.generation}")...), generation)
		wantSecretKept(t, n)
	})
	step(t, "a field that the released node applied goes when it leaves the file", func(t *testing.T) {
		n := n.For(t)
		n.WriteFile(siteDir+"settings.yaml", siteSettings("a: one"), 0o644)
		n.Await(`<{"a":"one"}>`, siteData...)
	})
	step(t, "files may be partial, and what leaves one returns to the add-on's value", func(t *testing.T) {
		n := n.For(t)
		n.WriteFile(siteDir+"count.yaml", siteDeployment("replicas: 5"), 0o644)
		n.WriteFile(siteDir+"user.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: shop}, stringData: {user: site}}", 0o600)
		n.WriteFile(siteDir+"pod.yaml", siteDeployment("template: {spec: {containers: [{name: shop, image: mine, env: [{name: COLOUR, value: red}]}]}}"), 0o644)
		n.Await("<5 mine red>", shopPods...)
		n.WriteFile(siteDir+"pod.yaml", siteDeployment("template: {spec: {containers: [{name: shop, env: [{name: COLOUR, value: blue}]}]}}"), 0o644)
		n.Await("<5 example.test/shop:2 blue>", shopPods...)
		n.Await("<c2l0ZQ==>", fieldOf("secret/shop", "{.data.user}")...)
		if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); strings.Contains(planned, "/etc/kubernetes/addons") {
			t.Errorf("a run would:\n%s", planned)
		}
		n.Run("rm", siteDir+"count.yaml", siteDir+"pod.yaml", siteDir+"user.yaml")
		n.Await("<2 example.test/shop:2 grey>", shopPods...)
		n.Await("<dmVuZG9y>", fieldOf("secret/shop", "{.data.user}")...)
	})
	step(t, "a file is read once it is closed", func(t *testing.T) { proveSlowCopyWaits(t, n.For(t)) })
	step(t, "the node goes back to the released commit, and forward again", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "rollback")
		wantText(t, "the Deployment", n.Run(shopPods...), "example.test/shop:1")
		n.Run("hyperkube", "node", "install", "/root/next.tar.zst")
		wantText(t, "the Ingress", n.Run(shopHost...), "<site.test>")
		n.Await("", "hyperkube", "node", "status")
	})
}

func TestLongAddonsOnTwoControlPlanes(t *testing.T) {
	t.Parallel()
	release := shopRelease(t, hyperpack(t), dist(t), 1)
	a, b := nodeWithBundle(t, release), nodeWithBundle(t, release)
	testnode.Link(a, b)
	for _, n := range []*testnode.Node{a, b} {
		n.WriteFile(siteDir+"host.yaml", siteIngress("first.test"), 0o644)
	}
	a.WriteFile(siteDir+"count.yaml", siteDeployment("replicas: 5"), 0o644)
	step(t, "files that are there before the cluster win, also on a control plane that lacks one", func(t *testing.T) {
		a, b := a.For(t), b.For(t)
		configureNode(a, controlPlane, "KUBE_ADDONS: shop")
		wantText(t, "the Deployment", a.Run(shopPods...), "<5 ")
		generation := a.Run(fieldOf("deployment/shop", "{.metadata.generation}")...)
		configureNode(b, append(joinLines(a, controlPlaneToken(a)), "KUBE_ADDONS: shop")...)
		wantText(t, "its generation", b.Run(fieldOf("deployment/shop", "{.metadata.generation}")...), generation)
		wantText(t, "the Ingress", b.Run(shopHost...), "<first.test>")
		wantSecretKept(t, b)
	})
	a.WriteFile(siteDir+"host.yaml", siteIngress("second.test"), 0o644)
	a.Await("<second.test>", shopHost...)
	generation := a.Run(fieldOf("ingress/shop", "{.metadata.generation}")...)
	b.Reboot()
	step(t, "the other's boot does not bring the old text back, and its own edit wins", func(t *testing.T) {
		a, b := a.For(t), b.For(t)
		awaitSetup(b)
		b.Await("not in force, since it was edited on "+a.Name, "hyperkube", "node", "status")
		wantText(t, "its generation", b.Run(fieldOf("ingress/shop", "{.metadata.generation}")...), generation)
		b.WriteFile(siteDir+"host.yaml", siteIngress("third.test"), 0o644)
		a.Await("<third.test>", shopHost...)
		a.Run("hyperkube", "node", "configure")
		wantText(t, "the Ingress", a.Run(shopHost...), "<third.test>")
	})
}
