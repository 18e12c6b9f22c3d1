//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
)

const eagerMonitor = "DAEMON_ARGS=--interval=1s --timeout=3s --grace=8s --max-backoff=10m --failures=3\n"

func TestNodeInPodsMode(t *testing.T) {
	t.Parallel()
	n := testnode.New(t, testnode.Containerd)
	run(t, hyperkubeIn(dist(t)), "node", "install", bundleIn(dist(t)), "--root", n.Root)
	// As unattended-upgrades does, this overrides the file in which the kubelet asks for a longer delay.
	n.WriteFile("/usr/lib/systemd/logind.conf.d/upgrades.conf", "[Login]\nInhibitDelayMaxSec=30\n", 0o644)
	n.Boot()

	step(t, "waits quietly for a kube-env", func(t *testing.T) {
		n := n.For(t)
		n.Await("", "systemctl", "is-active", "multi-user.target", "--quiet")
		if active := n.Shell("systemctl list-units --plain --no-legend 'kube*' 'hyperkube*' etcd.service | cut -d' ' -f1"); active != "hyperkube-configure.path" {
			t.Errorf("active units: %q", active)
		}
		wantText(t, "the message of the day", n.Run("cat", "/usr/lib/motd.d/hyperkube"), "not set up")
	})

	n.WriteKubeEnv(controlPlane)
	// containerd is frozen once it has begun to write, so the cut is sure to fall inside the import.
	n.Shell(`timeout 240 sh -c 'until ls /var/lib/containerd/*content*/blobs/sha256/* >/dev/null 2>&1; do sleep 0.02; done'
		systemctl kill --signal=STOP containerd`)
	if n.Shell("pgrep --full 'ctr .* import' || true") == "" {
		t.Fatal("the import was over before the power cut")
	}
	n.Reboot()

	var url string
	step(t, "runs workloads after a power cut during the first image load", func(t *testing.T) {
		n := n.For(t)
		awaitSetup(n)
		url = proveWorkloads(t, n)
		wantText(t, "the message of the day", n.Run("cat", "/run/motd.d/hyperkube"), "set-up finished", "journalctl -u hyperkube-configure")
		wantText(t, "containerd's settings", n.Run("cat", "/etc/containerd/config.toml"), "restrict_oom_score_adj = true", "/pause:")
		wantText(t, "the status", n.Run("hyperkube", "node", "status"), "control plane, in pods mode", "static pod")
	})
	t.Run("reserves memory and processes", func(t *testing.T) { checkReserve(t, n.For(t)) })
	t.Run("is closed to strangers", func(t *testing.T) { checkClosed(t, n.For(t)) })
	t.Run("check names a fault and its remedy", func(t *testing.T) { checkCheck(t, n.For(t)) })
	step(t, "configure restarts only what changed", func(t *testing.T) { checkReconfigure(t, n.For(t)) })

	step(t, "the reconciler puts back an object and a file, and applies no edit", func(t *testing.T) {
		n := n.For(t)
		const settings, manifest = "--namespace=kube-system configmap/hyperkube", "/etc/kubernetes/manifests/kube-proxy.yaml"
		n.Shell("cp /etc/kubernetes/kube-env /root/applied; cp " + manifest + " /root/manifest")
		n.Run("sed", "-i", "s/^KUBE_PROXY_ARGS: '/&--v=3 /", "/etc/kubernetes/kube-env")
		wantBack(t, "each", n, "kubectl delete "+settings+"; rm "+manifest, "kubectl get "+settings+" && cmp /root/manifest "+manifest)
		n.Run("cp", "/root/applied", "/etc/kubernetes/kube-env")
	})

	n.Kubectl("create", "configmap", "kept", "--from-literal=key=value")
	n.PowerCut()
	n.Boot()
	step(t, "comes back from a power cut, and imports nothing", func(t *testing.T) {
		n := n.For(t)
		awaitWeb(n, url)
		awaitSetup(n)
		wantText(t, "the ConfigMap", n.Kubectl("get", "configmap", "kept", "--output=jsonpath={.data.key}"), "value")
		log := n.Shell("journalctl --invocation=0 --unit=hyperkube-load-images; journalctl --invocation=0 --unit=hyperkube-configure")
		if !strings.Contains(log, "already there") || strings.Contains(log, "importing") || strings.Contains(log, "restarting") {
			t.Errorf("the second boot's log:\n%s", log)
		}
	})

	n.WriteFile("/etc/default/hyperkube-monitor", eagerMonitor, 0o644)
	n.Run("systemctl", "restart", "hyperkube-monitor")
	for _, name := range []string{"kube-proxy", "kubelet", "containerd"} {
		step(t, "the monitor recovers a frozen "+name, func(t *testing.T) { checkRecovers(t, n.For(t), name) })
	}
	n.Shell("rm /etc/default/hyperkube-monitor")

	image := readRelease(t, dist(t)).Platforms[0].Images[0].Tags[0]
	step(t, "a shutdown waits for a pod", func(t *testing.T) {
		n := n.For(t)
		startSlowPod(n, n)
		n.Run("ctr", "--namespace=k8s.io", "images", "remove", image)
		shutDownSlowly(t, n)
	})
	n.Boot()
	step(t, "a deleted image returns", func(t *testing.T) {
		n := n.For(t)
		n.Await(image, "ctr", "--namespace=k8s.io", "images", "list", "--quiet", `labels."io.cri-containerd.pinned"==pinned`)
		awaitWeb(n, url)
	})
	step(t, "the pods return after the shutdown", func(t *testing.T) { awaitPodsAfterShutdown(t, n.For(t)) })
}

// checkRecovers freezes a server, which the monitor must replace, and nothing else with it.
func checkRecovers(t *testing.T, n *testnode.Node, name string) {
	wantRestarts(t, n, func() {
		frozen := serverPID(t, n, name)
		n.Run("kill", "-STOP", frozen)
		n.Await("", "test", "!", "-e", "/proc/"+frozen)
		// systemd's watchdog and the kubelet's probes would also get there in the end.
		wantText(t, "the monitor's log", n.Run("journalctl", "--unit=hyperkube-monitor"), "restarting "+name+",")
		n.Await("", "hyperkube", "node", "status")
	}, name)
}

func checkClosed(t *testing.T, n *testnode.Node) {
	for url, want := range map[string]string{"https://" + n.IP + ":6443/api/v1/secrets": "403", "https://" + n.IP + ":10250/pods": "401"} {
		if code := n.Run("curl", "--silent", "--insecure", "--output", "/dev/null", "--write-out", "%{http_code}", url); code != want {
			t.Errorf("%s answers a stranger with %s", url, code)
		}
	}
	if output, err := n.Try("curl", "--silent", "--insecure", "https://127.0.0.1:2379/version"); err == nil {
		t.Errorf("etcd answers a client without a certificate: %s", output)
	}
	if open := n.Shell(`cd /etc/kubernetes; ls admin.conf pki/ca.key >/dev/null
		find . -type f -perm /077 \( -name '*.key' -o -name '*.conf' -o -name kube-env \)`); open != "" {
		t.Errorf("others can read:\n%s", open)
	}
	checkProxyIdentity(t, n)
}

func checkProxyIdentity(t *testing.T, n *testnode.Node) {
	for resource, want := range map[string]string{"endpointslices": "yes", "secrets": "no", "pods": "no"} {
		got, _ := n.Try("kubectl", "--kubeconfig=/etc/kubernetes/kube-proxy.conf", "auth", "can-i", "list", resource)
		// To a node, as which a worker's kube-proxy asks, a refusal comes with its reason.
		if answer, _, _ := strings.Cut(strings.TrimSpace(got), " - "); answer != want {
			t.Errorf("may kube-proxy list %s: %q", resource, got)
		}
	}
}

func checkCheck(t *testing.T, n *testnode.Node) {
	wantText(t, "the report", n.Run("hyperkube", "node", "check"), "cgroups", "sandbox image", "iptables", "kernel modules", "swap", "names")
	n.WriteFile("/etc/kubernetes/manifests/notes.txt", "not a pod\n", 0o644)
	defer n.Run("rm", "/etc/kubernetes/manifests/notes.txt")
	output, err := n.Try("hyperkube", "node", "check", "--json")
	var findings []struct{ Check, Level, Detail, Remedy string }
	must(t, json.Unmarshal([]byte(output), &findings))
	var failures []string
	for _, finding := range findings {
		if finding.Level == "fail" {
			failures = append(failures, finding.Detail+"; "+finding.Remedy)
		}
	}
	if err == nil || len(failures) != 1 || !strings.Contains(failures[0], "notes.txt is not a Pod; move it") {
		t.Errorf("error %v, failures %q", err, failures)
	}
}

func checkReconfigure(t *testing.T, n *testnode.Node) {
	if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); planned != "" {
		t.Errorf("on a node that is set up, a run would:\n%s", planned)
	}
	wantRestarts(t, n, func() { n.Run("hyperkube", "node", "configure") })
	// The reconciler would repair what follows before `configure` could.
	n.Run("systemctl", "mask", "--now", installtree.ReconcileUnit)
	defer n.Run("systemctl", "unmask", installtree.ReconcileUnit)
	// As on a node of the first release, the values are read from what runs.
	n.Shell("mkdir /root/records; cd /var/lib/hyperkube; mv cluster.json owned.json /root/records")
	for range 2 {
		n.WriteFile("/root/bad-env", testnode.KubeEnv(controlPlane, "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16"), 0o644)
		wantRefusal(t, n, "10.96.0.0/12, which cannot become 10.60.0.0/16", "hyperkube", "node", "configure", "--env", "/root/bad-env")
		n.Shell("cp /root/records/* /var/lib/hyperkube")
	}

	n.WriteFile("/root/bad-env", testnode.KubeEnv(controlPlane, "KUBE_SCHEDULER_ARGS: --no-such-flag"), 0o644)
	wantRestarts(t, n, func() {
		wantRefusal(t, n, "--no-such-flag", "hyperkube", "node", "configure", "--env", "/root/bad-env")
	})

	// kubeadm makes a kubeconfig that has a day left.
	n.Shell(`cd /etc/kubernetes
		printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: %s\n' "$(kubeadm version -o short)" >/root/kubeadm.yaml
		kubeadm kubeconfig user --config /root/kubeadm.yaml --client-name system:kube-proxy --validity-period 24h >/root/short.conf
		mv /root/short.conf kube-proxy.conf`)
	ca := n.Run("cat", "/etc/kubernetes/pki/ca.crt")
	wantRestarts(t, n, func() {
		log := configureNode(n, controlPlane, "KUBE_SCHEDULER_ARGS: --v=1")
		wantText(t, "the log", log, "renewing /etc/kubernetes/kube-proxy.conf: it expires")
	}, "kube-scheduler", "kube-proxy")
	if n.Run("cat", "/etc/kubernetes/pki/ca.crt") != ca {
		t.Error("the CA was replaced")
	}
}
