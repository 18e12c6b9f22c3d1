//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const controlPlane = wholeCluster + "\nKUBE_BUILTINS: none"

// copyInstaller gives a node what an operator would: a release's binary, and its bundle under this name.
func copyInstaller(n *testnode.Node, dist, bundleName string) {
	n.Copy(hyperkubeIn(dist), "/root/hyperkube")
	n.Copy(bundleIn(dist), "/root/"+bundleName)
}

// nodeWithBundle boots a node and installs a release on it.
func nodeWithBundle(t testing.TB, dist string) *testnode.Node {
	t.Helper()
	n := testnode.Start(t, testnode.Containerd)
	copyInstaller(n, dist, "bundle.tar.zst")
	n.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
	return n
}

// configureNode gives a node a kube-env, and returns what `node configure` reported.
func configureNode(n *testnode.Node, lines ...string) string {
	n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o644)
	return n.Shell("hyperkube node configure --env /root/kube-env 2>&1")
}

// wantRefusal runs a command that must fail with this in its message.
func wantRefusal(t testing.TB, n *testnode.Node, message string, args ...string) {
	t.Helper()
	_, err := n.Try(args...)
	if err == nil {
		t.Fatalf("%q succeeded", args)
	}
	// The error's first line repeats the command.
	if _, printed, _ := strings.Cut(err.Error(), "\n"); !strings.Contains(printed, message) {
		t.Fatalf("want a failure that says %q, got: %v", message, err)
	}
}

func wantText(t testing.TB, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, got)
		}
	}
}

const webManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[2]s}
      containers: [{name: web, image: %[3]q}]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec:
  selector: {app: %[1]s}
  ports: [{port: 80, targetPort: 8080}]
`

// deployWeb runs the workload on a member of the master's cluster, and returns its Service's URL.
func deployWeb(master, member *testnode.Node) string {
	name := "web-" + member.Name
	member.LoadWorkload()
	master.WriteFile("/root/web.yaml", fmt.Sprintf(webManifest, name, member.Name, testnode.WorkloadImage), 0o644)
	master.Kubectl("apply", "--filename=/root/web.yaml")
	master.Kubectl("rollout", "status", "--timeout=4m", "deployment/"+name)
	return "http://" + master.Kubectl("get", "service", name, "--output=jsonpath={.spec.clusterIP}")
}

// stopMonitor also stops a repair that the monitor has begun, which runs in a unit of its own and may start it again.
func stopMonitor(n *testnode.Node) {
	n.Shell("systemctl stop hyperkube-monitor; systemctl stop hyperkube-reconcile; systemctl stop hyperkube-monitor")
}

// addPodRoutes does what a CNI would between two nodes.
func addPodRoutes(master, worker *testnode.Node) {
	for from, to := range map[*testnode.Node]*testnode.Node{master: worker, worker: master} {
		from.Run("ip", "route", "replace", master.Kubectl("get", "node", to.Name, "--output=jsonpath={.spec.podCIDR}"), "via", to.IP)
	}
}

func awaitWeb(from *testnode.Node, url string) {
	from.Await(testnode.WorkloadGreeting, "curl", "--silent", "--show-error", "--max-time", "1", url)
}

// proveWorkloads holds a one-node cluster to what every mode must do, and returns a Service's URL.
func proveWorkloads(t testing.TB, n *testnode.Node) string {
	t.Helper()
	n.AwaitReady(n)
	url, web := deployWeb(n, n), "deployment/web-"+n.Name
	awaitWeb(n, url)
	wantText(t, "the pod's log", n.Kubectl("logs", web), testnode.WorkloadGreeting)
	// From the pod to its own Service, which takes the bridge's hairpin.
	wantText(t, "the output of exec", n.Kubectl("exec", web, "--", "busybox", "wget", "-T", "20", "-qO-", url), testnode.WorkloadGreeting)
	if pulls := n.Shell("journalctl --unit=containerd | grep PullImage || true"); pulls != "" {
		t.Errorf("the runtime was asked to pull:\n%s", pulls)
	}
	return url
}

// listServers is a script that prints each process that runs the program $0. It passes over their own
// children, which have the same command line until they execute another program, and set-up's questions.
const listServers = `ps -eo pid,ppid,args | awk -v name="$0" '
	$3 ~ "^(/usr(/local)?/bin/|/var/lib/hyperkube/runtime/current/bin/)?" name "$" && $4 != "config" && $4 != "--version" { parent[$1] = $2 }
	END { for (pid in parent) if (!(parent[pid] in parent)) print pid }' | grep .`

// serverPID returns the process of a component, and fails unless there is exactly one.
func serverPID(t testing.TB, n *testnode.Node, name string) string {
	t.Helper()
	pids := strings.Fields(n.Await("", "sh", "-c", listServers, name))
	if len(pids) != 1 {
		t.Fatalf("%s runs as the processes %v", name, pids)
	}
	return pids[0]
}

func serverPIDs(t testing.TB, n *testnode.Node) map[string]string {
	t.Helper()
	pids := map[string]string{}
	for _, name := range []string{"containerd", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"} {
		pids[name] = serverPID(t, n, name)
	}
	return pids
}

// wantRestarts runs change, which must restart exactly these servers.
func wantRestarts(t testing.TB, n *testnode.Node, change func(), names ...string) {
	t.Helper()
	before := serverPIDs(t, n)
	if slices.Contains(names, "containerd") {
		for name, pid := range before {
			if hasSecondShim(n, pid) {
				t.Logf("%s is not judged: its pod has two shims, and containerd will keep only one", name)
				delete(before, name)
			}
		}
	}
	change()
	after := serverPIDs(t, n)
	for name, pid := range before {
		if restarted, want := pid != after[name], slices.Contains(names, name); restarted != want {
			t.Errorf("%s: restarted is %t, want %t", name, restarted, want)
		}
	}
}

// hasSecondShim reports whether a process runs under another shim than its pod's sandbox. On a busy machine containerd 1.7
// starts one, if the first takes 100 ms to answer. It gets the first one's socket, so a new daemon cannot find the sandbox.
func hasSecondShim(n *testnode.Node, pid string) bool {
	parent := n.Run("ps", "--format=ppid=", "--pid", pid)
	children := strings.Fields(n.Run("ps", "--format=comm=", "--ppid", parent))
	return n.Run("ps", "--format=comm=", "--pid", parent) == "containerd-shim" && !slices.Contains(children, "pause")
}

// awaitSetup waits for the set-up that the node runs by itself.
func awaitSetup(n *testnode.Node) {
	n.Await("", "systemctl", "is-active", "hyperkube-configure.service")
}

// step runs a subtest on which the later ones depend.
func step(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		t.FailNow()
	}
}
