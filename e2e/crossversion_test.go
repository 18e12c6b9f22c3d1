//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
)

// remember gives a cluster some objects, and returns a function that requires them and its keys to be the same.
func remember(master *testnode.Node) func(t *testing.T, master *testnode.Node) {
	const objects = `kubectl get deployments,services,secrets,persistentvolumeclaims --output=jsonpath='{.items[*].metadata.uid} {.items[*].data}'
		sha256sum /etc/kubernetes/pki/ca.* /etc/kubernetes/pki/sa.*`
	makeSecret(master, "kept")
	before := master.Shell(objects)
	return func(t *testing.T, master *testnode.Node) {
		t.Helper()
		if difference := cmp.Diff(before, master.For(t).Shell(objects)); difference != "" {
			t.Errorf("the cluster's objects and keys (-before +now):\n%s", difference)
		}
	}
}

// bareNode sets a machine with no runtime up from a release's one file: as the master's worker, or with nil as a control plane.
func bareNode(t *testing.T, dist string, master *testnode.Node) *testnode.Node {
	n, lines := testnode.Start(t, testnode.Bare), []string{wholeCluster}
	if master != nil {
		testnode.Link(master, n)
		lines = []string{"KUBERNETES_MASTER_NAME: " + master.IP, "KUBE_JOIN_TOKEN: " + master.Run("hyperkube", "node", "token")}
	}
	runInstaller(n, dist, lines...)
	return n
}

// awaitVerification waits for the reconciler's pass that follows an upgrade from a release which did not verify kubelets.
// The pass restarts the API server, so a test that goes on before its end finds the server down at any later line.
func awaitVerification(master *testnode.Node) {
	wantVerified(master, true)
	awaitSetup(master)
	master.Await("inactive", "systemctl", "show", "--property=ActiveState", "hyperkube-reconcile")
}

// TestLongCrossVersion takes a cluster of the released commit to this one with the released programs, on the bundled runtime.
func TestLongCrossVersion(t *testing.T) {
	t.Parallel()
	// Both flags pass every check, and then keep their server from starting.
	const brokenSpec = `runtime: true
revision: 3
args: {kube-apiserver: [--audit-policy-file=/etc/hostname], kube-proxy: [--nodeport-addresses=nowhere]}`
	old := releasedRuntimeDist(t)
	next, broken := repackRuntime(t, "runtime: true\nrevision: 2", "--only=bin,bundle,installer"), repackRuntime(t, brokenSpec, "--only=bundle")
	if readRelease(t, old).Platforms[0].BinarySHA256 == readRelease(t, next).Platforms[0].BinarySHA256 {
		t.Fatal("this checkout's hyperkube is the released one, so there is nothing to cross")
	}
	master := bareNode(t, old, nil)
	worker := bareNode(t, old, master)
	serveByName(t, master, master)
	ask := serveByName(t, master, worker)
	cluster := pair{master, worker, "http://" + master.Kubectl("get", "service", "web-"+worker.Name, "--output=jsonpath={.spec.clusterIP}")}
	for _, n := range []*testnode.Node{master, worker} {
		n.Copy(bundleIn(next), "/root/next.tar.zst")
		n.Copy(bundleIn(broken), "/root/broken.tar.zst")
	}
	apply(master, fmt.Sprintf(keeperManifest, master.Name, testnode.WorkloadImage))
	master.Await("", "kubectl", "exec", "keeper", "--", "sh", "-c", "echo my data >/kept/file")
	addConfigMap(master, "before")
	wantObjects, backup := remember(master), backUp(t, master)
	want := func(t *testing.T, masterDist, workerDist, configMaps string) {
		t.Helper()
		p := cluster.in(t)
		p.want(t, masterDist, workerDist)
		p.master.Await(testnode.WorkloadGreeting, ask...)
		p.master.Await("my data", readKept...)
		wantObjects(t, p.master)
		wantConfigMaps(t, p.master, configMaps)
	}

	step(t, "both go back by themselves from a broken release", func(t *testing.T) {
		for _, n := range []*testnode.Node{master.For(t), worker.For(t)} {
			wantRefusal(t, n, "the node is back on "+readRelease(t, old).Tag,
				"hyperkube", "node", "install", "/root/broken.tar.zst", "--timeout=45s")
		}
		want(t, old, old, "before")
	})
	step(t, "the released install upgrades the control plane, which is then rolled back", func(t *testing.T) {
		n := master.For(t)
		wantUndisturbed(t, n, func() { n.Run("hyperkube", "node", "install", "/root/next.tar.zst") })
		awaitVerification(n)
		want(t, next, old, "before")
		addConfigMap(n, "between")
		n.Run("hyperkube", "node", "rollback")
		want(t, old, old, "before between")
	})
	step(t, "the released rollout upgrades both", func(t *testing.T) {
		// The kubelet is yet to collect the pod that the last step replaced.
		worker.For(t).Await("", "sh", "-c", "test $(hyperkube crictl pods --quiet --name '^web-' | wc -l) = 1")
		wantUndisturbed(t, worker.For(t), func() {
			// The released rollout stops if the worker's runtime restarts in the middle of an exec. The changelog has this remedy.
			const command = "hyperkube node rollout /root/next.tar.zst"
			atLength(t, master, command+` >/root/said 2>&1 && exec cat /root/said; cat /root/said
				grep -q 'its end was not seen: unexpected EOF' /root/said && `+command, "every node runs "+readRelease(t, next).Tag)
		})
		awaitVerification(master.For(t))
		want(t, next, next, "before between")
		wantText(t, "the volume's source", master.For(t).Kubectl("get", "persistentvolumes", "--output=jsonpath={..spec.local.path}"), "/volumes/pvc-")
		master.For(t).Await("Bound", "kubectl", "get", "persistentvolumeclaim", "kept")
		master.For(t).Await("NotFound", "sh", "-c", "! kubectl get secret --namespace=kube-system hyperkube-kube-proxy 2>&1")
		wantNoTrace(t, master, master, worker)
		master.For(t).Await("", "hyperkube", "node", "check")
		worker.For(t).Await("", "hyperkube", "node", "check")
		if restarts := master.For(t).Kubectl("get", "pod", "keeper", "--output=jsonpath={..restartCount}"); restarts != "0" {
			t.Errorf("the pod with a volume was restarted %s times", restarts)
		}
	})
	step(t, "a released worker joins", func(t *testing.T) {
		master := master.For(t)
		late := bareNode(t, old, master)
		serveByName(t, master, late)
		wantText(t, "the pod's log", master.Kubectl("logs", "deployment/web-"+late.Name), testnode.WorkloadGreeting)
		wantRunning(t, late, old, "kubelet", "kube-proxy")
	})
	step(t, "the released backup restores on a new machine, where a pod waits for its volume", func(t *testing.T) {
		folder, saved := keptFolder(master.For(t)), filepath.Join(t.TempDir(), "volume")
		run(t, "cp", "--archive", master.Path(folder), saved)
		master.For(t).PowerCut()
		spare := testnode.New(t, testnode.Bare)
		spare.IP = master.IP
		spare.Boot()
		testnode.Link(worker.For(t), spare)
		spare.Copy(installerIn(next), "/root/hyperkube.run")
		spare.Copy(backup, "/root/cluster.tar.zst")
		spare.Copy(testnode.WorkloadArchive(t), "/var/lib/hyperkube/images/workload.tar")
		spare.Run("/root/hyperkube.run")
		wantText(t, "what the restore said", restoreCluster(spare), "default/kept", folder)
		awaitVerification(spare)
		wantObjects(t, spare)
		wantConfigMaps(t, spare, "before")
		wantWaitForVolume(t, spare, spare, folder)
		spare.Copy(saved, "/root/volume")
		spare.Shell("mkdir -p " + filepath.Dir(folder) + "; mv /root/volume " + folder)
		spare.Await("my data", readKept...)
		spare.Await(testnode.WorkloadGreeting, ask...)
	})
}

// TestLongCrossVersionFromTheFirstRelease upgrades the first release's nodes by this release's binary.
func TestLongCrossVersionFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	old, next := filepath.Join(firstReleased(t), "dist"), repack(t, "revision: 2", "--only=bin,bundle")
	p := newPair(t, old, old)
	wantObjects := remember(p.master)
	for _, n := range []*testnode.Node{p.master, p.worker} {
		copyInstaller(n, next, "next.tar.zst")
		n.Run("/root/hyperkube", "node", "install", "/root/next.tar.zst")
	}
	awaitVerification(p.master)
	p.want(t, next, next)
	p.master.Await("NotFound", "sh", "-c", "! kubectl get secret --namespace=kube-system hyperkube-kube-proxy 2>&1")
	wantObjects(t, p.master)
	if on := p.master.Kubectl("get", "daemonsets,deployments", "--namespace=kube-system", "--output=name"); on != "" {
		t.Errorf("the upgrade turned on %s", on)
	}
	if stored := p.master.Run("hyperkube", "etcdctl", "get", "/registry/secrets/default/kept"); !strings.Contains(stored, password) {
		t.Error("the upgrade turned encryption on")
	}
	p.master.Run("systemctl", "is-active", "hyperkube-backup.timer")
	wantText(t, "the findings", p.master.Run("hyperkube", "node", "check"), "could also turn on dns, network, policy, storage, metrics")

	for _, n := range []*testnode.Node{p.master, p.worker} {
		n.Shell("ip route show | awk '/^10.244.* via /{print $1}' | xargs -rn1 ip route delete")
	}
	configureNode(p.master, wholeCluster, "KUBE_BUILTINS: all")
	// The worker's monitor notices.
	deployWeb(p.master, p.master)
	p.master.Await(testnode.WorkloadGreeting, fetchFrom("deployment/web-"+p.worker.Name, "web-"+p.master.Name)...)
	p.master.Await(p.worker.Name, "kubectl", "top", "node", p.worker.Name)
}
