//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// downWebhook has no Service behind it.
const downWebhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gone}
webhooks:
- name: pods.gone.test
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  clientConfig: {service: {namespace: default, name: gone}}
`

// blamed waits until status fails with this condition as its first cause, and returns the finding and its remedy.
func blamed(t *testing.T, n *testnode.Node, condition string) (detail, remedy string) {
	t.Helper()
	start := time.Now()
	// The exit status is part of the test, so this prints nothing while it is 0.
	output := n.Await(`"check": "`+condition+`"`, "sh", "-c", "hyperkube node status --json >/root/status || cat /root/status")
	var status struct {
		Cause struct{ Detail, Remedy string }
	}
	if err := json.Unmarshal([]byte(output), &status); err != nil {
		t.Fatal(err)
	}
	t.Logf("after %s: %s\nRemedy: %s", time.Since(start).Round(time.Second), status.Cause.Detail, status.Cause.Remedy)
	return status.Cause.Detail, status.Cause.Remedy
}

// commandIn returns the command in a remedy that starts with these words.
func commandIn(t *testing.T, remedy, start string) string {
	t.Helper()
	_, rest, found := strings.Cut(remedy, "`"+start)
	if !found {
		t.Fatalf("no %q in: %s", start, remedy)
	}
	rest, _, _ = strings.Cut(rest, "`")
	return start + rest
}

func TestLongStatusNamesWhatOnlyAPersonCanFix(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	wantText(t, "the result", configureNode(master, wholeCluster, "KUBE_BUILTINS: dns, network, storage"), "is Ready")
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	healthy := func(n *testnode.Node) { n.Await("", "hyperkube", "node", "status") }

	step(t, "a node that works says so", func(t *testing.T) {
		for _, n := range []*testnode.Node{master.For(t), worker.For(t)} {
			n.Await("full-size TCP packets reach", "hyperkube", "node", "status")
			start := time.Now()
			status := n.Run("hyperkube", "node", "status")
			t.Logf("in %s:\n%s", time.Since(start).Round(time.Millisecond), status)
			wantText(t, "the status", status, "CoreDNS would start", "reconciler")
		}
	})
	step(t, "a misspelt directive is named, and DNS outlives a restart", func(t *testing.T) {
		master := master.For(t)
		ask := func(name string) []string { return []string{"busybox", "nslookup", "-type=a", name, "10.96.0.10"} }
		apply(master, customDNSManifest+"  twice.server: \".:53 {\\n whoami\\n}\\n\"\n")
		detail, _ := blamed(t, master, "DNS settings")
		wantText(t, "the finding", detail, "already defined")
		master.Kubectl("delete", "--filename=/root/manifest.yaml")
		apply(master, customDNSManifest+"  more.override: \"rewrit name other.test kubernetes.default.svc.cluster.local\\n\"\n")
		for _, n := range []*testnode.Node{master, worker.For(t)} {
			detail, remedy := blamed(t, n, "DNS settings")
			wantText(t, "the finding", detail+remedy, "/etc/coredns/custom/more.override:1", "rewrit", "edit configmap coredns-custom")
		}
		master.Kubectl("--namespace=kube-system", "delete", "pods", "--selector=k8s-app=kube-dns")
		master.Await("192.0.2.200", ask("printer.site.test")...)
		master.Await("10.96.0.1\n", "sh", "-c", strings.Join(ask("kubernetes.default.svc.cluster.local"), " ")+"; echo end")
		blamed(t, master, "DNS settings")

		master.Shell(`KUBE_EDITOR="sed -i s/rewrit\ /rewrite\ /" kubectl -n kube-system edit configmap coredns-custom`)
		healthy(master)
		// An annotation makes the kubelet update the pod's files at once. CoreDNS is not restarted.
		master.Kubectl("--namespace=kube-system", "annotate", "pods", "--selector=k8s-app=kube-dns", "touched=yes")
		master.Await("10.96.0.1\n", "sh", "-c", strings.Join(ask("other.test"), " ")+"; echo end")
	})
	step(t, "a webhook that is down is named", func(t *testing.T) {
		master := master.For(t)
		apply(master, downWebhook)
		detail, remedy := blamed(t, master, "new volumes")
		wantText(t, "the finding", detail, "pods.gone.test")
		master.Shell(commandIn(t, remedy, "kubectl delete"))
		master.Shell(commandIn(t, remedy, "kubectl -n"))
		healthy(master)
		master.Await("a trial claim got its volume", "hyperkube", "node", "check", "--thorough")
		left := master.Shell("kubectl get pv,pvc --all-namespaces --output=name; find /var/lib/hyperkube/volumes -mindepth 1")
		if left != "" {
			t.Errorf("left: %s", left)
		}
	})
	step(t, "a kubelet that the API server cannot reach is named", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		// The packets are lost on the way, so no look at that node's own firewall could find it.
		for condition, n := range map[string]*testnode.Node{"kubelet access": master, "other kubelets": worker} {
			rule := " OUTPUT -p tcp -d " + n.IP + " --dport 10250 -j DROP"
			master.Shell("iptables -I" + rule)
			detail, remedy := blamed(t, master, condition)
			wantText(t, "the finding", detail+remedy, "kubelet of "+n.Name, "TCP port 10250 at "+n.IP)
			master.Shell("iptables -D" + rule)
			healthy(master)
		}
	})
	step(t, "a node that is off does not fail this one", func(t *testing.T) {
		worker.For(t).PowerCut()
		master := master.For(t)
		wantText(t, "the result", master.Run("hyperkube", "node", "configure"), "is Ready")
		healthy(master)
	})
}
