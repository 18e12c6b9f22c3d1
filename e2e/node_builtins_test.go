//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// wholeCluster is the README's kube-env. The other tests leave the built-ins out, which makes them quicker.
const wholeCluster = "KUBERNETES_MASTER: true"

const keeperManifest = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kept}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper, labels: {app: keeper}}
spec:
  nodeSelector: {kubernetes.io/hostname: %s}
  terminationGracePeriodSeconds: 0
  securityContext: {runAsUser: 1000, fsGroup: 2000}
  containers: [{name: keeper, image: %q, volumeMounts: [{name: kept, mountPath: /kept}]}]
  volumes: [{name: kept, persistentVolumeClaim: {claimName: kept}}]
`

const denyAllManifest = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny}
spec: {podSelector: {}, policyTypes: [Ingress]}
`

const customDNSManifest = `apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  site.server: "site.test:53 {\n hosts {\n 192.0.2.200 printer.site.test\n }\n}\n"
`

func apply(master *testnode.Node, manifest string) {
	master.WriteFile("/root/manifest.yaml", manifest, 0o644)
	master.Kubectl("apply", "--filename=/root/manifest.yaml")
}

// fetchFrom is the command by which a pod asks for a page.
func fetchFrom(pod, host string) []string {
	return []string{"kubectl", "exec", pod, "--", "busybox", "wget", "-T", "2", "-qO-", "http://" + host}
}

func TestAWholeCluster(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	// The host needs no CNI plugins.
	worker.Run("rm", "-r", "/usr/lib/cni")
	web := "web-" + master.Name
	step(t, "a pod on a worker reaches a Service on another node by name", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		wantText(t, "the result", configureNode(master, wholeCluster, "DNS_DOMAIN: corp.test", "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16"), "is Ready")
		apply(master, customDNSManifest)
		configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
		worker.Copy(testnode.WorkloadArchive(t), "/var/lib/hyperkube/images/workload.tar")
		worker.Await(testnode.WorkloadImage, "hyperkube", "crictl", "images", "--output=json")
		// As Windows saves it, beside a file that is no manifest.
		master.WriteFile("/etc/kubernetes/addons.d/bad.yaml", "kind: [", 0o644)
		master.WriteFile("/etc/kubernetes/addons.d/keeper.yaml",
			"\ufeff"+strings.ReplaceAll(fmt.Sprintf(keeperManifest, worker.Name, testnode.WorkloadImage), "\n", "\r\n"), 0o644)
		deployWeb(master, master)
		master.Await(testnode.WorkloadGreeting, fetchFrom("keeper", web)...)
		master.Await(testnode.WorkloadGreeting, fetchFrom("keeper", web+".default.svc.corp.test")...)
		master.Kubectl("exec", "keeper", "--", "sh", "-c", "echo my data >/kept/file")
		wantText(t, "the file's owners, by fsGroup", worker.Run("stat", "--format=%u:%g", keptFolder(master)+"/file"), "1000:2000")
	})
	step(t, "status names the bad file, and the tools need no flag", func(t *testing.T) {
		master := master.For(t)
		wantRefusal(t, master, "addons.d/bad.yaml", "hyperkube", "node", "status")
		master.Shell("rm /etc/kubernetes/addons.d/*")
		proveSlowCopyWaits(t, master)
		master.Shell("env -u KUBECONFIG kubectl get nodes; hyperkube etcdctl endpoint health")
		wantText(t, "the user", master.Shell(`hyperkube node kubeconfig --user ada --group developers --ttl 1h >/root/ada.conf
			kubectl --kubeconfig /root/ada.conf auth whoami; ! kubectl --kubeconfig /root/ada.conf get pods`), "ada", "developers")
		proveRevocation(t, master)
		wantText(t, "the report", master.Shell("tar -tzf $(hyperkube node report)"), "report/status.json", "journal/kubelet.service", "hyperkube-dns")
	})
	step(t, "a LoadBalancer answers on the nodes' addresses", func(t *testing.T) {
		checkNodeAddresses(master.For(t), worker.For(t), worker.For(t), web)
	})
	step(t, "a policy blocks it", func(t *testing.T) {
		master := master.For(t)
		apply(master, denyAllManifest)
		master.Await("timed out", "sh", "-c", strings.Join(fetchFrom("keeper", web), " ")+" 2>&1 || true")
		master.Kubectl("delete", "networkpolicy", "deny")
		master.Await(testnode.WorkloadGreeting, fetchFrom("keeper", web)...)
	})
	step(t, "kubectl top answers, and status has a line for each built-in", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		master.Await(worker.Name, "kubectl", "top", "node", worker.Name)
		master.Await("keeper", "kubectl", "top", "pod", "keeper")
		status := strings.Join(strings.Fields(master.Await("", "hyperkube", "node", "status")), " ")
		for _, name := range []string{"dns", "network", "policy", "storage", "metrics"} {
			wantText(t, "the status", status, name+" built-in healthy")
		}
		for _, n := range []*testnode.Node{master, worker} {
			n.Run("hyperkube", "node", "check")
			if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); planned != "" {
				t.Errorf("on %s, which is set up, a run would:\n%s", n.Name, planned)
			}
			if pulls := n.Shell("journalctl --unit=containerd | grep PullImage || true"); pulls != "" {
				t.Errorf("the runtime was asked to pull:\n%s", pulls)
			}
		}
	})
	t.Run("each has the rights that the manual lists", func(t *testing.T) { checkRights(t, master.For(t), worker.For(t)) })
	t.Run("the provisioner stays on the control plane, and in its folder", func(t *testing.T) {
		checkProvisionerIsHeld(t, master.For(t))
		checkProvisionerStays(t, master.For(t))
	})
	step(t, "a pod waits for a volume that is missing", func(t *testing.T) { checkLostVolume(t, master.For(t), worker.For(t)) })
	step(t, "what is removed comes back", func(t *testing.T) { sabotageAFew(t, master.For(t), worker.For(t)) })
	master.PowerCut()
	worker.Reboot()
	master.Boot()
	step(t, "after a power cut, names, the network and the claim's data are back", func(t *testing.T) {
		master := master.For(t)
		master.Await(testnode.WorkloadGreeting, fetchFrom("keeper", web)...)
		master.Await("192.0.2.200", "kubectl", "exec", "keeper", "--", "busybox", "nslookup", "-type=a", "printer.site.test")
		master.Kubectl("delete", "pod", "keeper")
		apply(master, fmt.Sprintf(keeperManifest, worker.Name, testnode.WorkloadImage))
		master.Await("my data", readKept...)
		awaitSetup(master)
		awaitSetup(worker.For(t))
	})
	step(t, "a reset keeps the volume, and a removal names it", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		folder := keptFolder(master)
		worker.Run("hyperkube", "node", "reset", "--yes")
		wantText(t, "the volume", worker.Run("cat", folder+"/file"), "my data")
		wantText(t, "the removal", master.Shell("hyperkube node remove "+worker.Name+" 2>&1"), "default/kept", folder)
		wantText(t, "the findings", master.Shell("hyperkube node check || true"), "no longer has the node of default/kept")
		master.Kubectl("delete", "pod", "keeper", "--force", "--ignore-not-found")
	})
	step(t, "deleting a claim deletes its folder", func(t *testing.T) {
		master := master.For(t)
		master.Kubectl("delete", "persistentvolumeclaim", "kept")
		apply(master, fmt.Sprintf(keeperManifest, master.Name, testnode.WorkloadImage))
		master.Await("", "kubectl", "exec", "keeper", "--", "sh", "-c", ">/kept/file")
		folder := keptFolder(master)
		master.Kubectl("delete", "--filename=/root/manifest.yaml")
		master.Await("", "test", "!", "-e", folder)
	})
}
