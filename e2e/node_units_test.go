//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

func TestNodeInUnitsModeWithAWorker(t *testing.T) {
	t.Parallel()
	master := testnode.Start(t, testnode.Containerd)
	step(t, "is made from the self-installing file", func(t *testing.T) {
		installFromOneFile(t, master.For(t), controlPlane, "KUBE_MODE: units")
	})
	var url string
	step(t, "runs workloads", func(t *testing.T) {
		master := master.For(t)
		url = proveWorkloads(t, master)
		if pods := master.Run("ls", "/etc/kubernetes/manifests"); pods != "" {
			t.Errorf("static pods in units mode: %s", pods)
		}
	})
	step(t, "a new name reaches the API server's certificate", func(t *testing.T) {
		master := master.For(t)
		wantRestarts(t, master, func() { configureNode(master, controlPlane, "KUBE_MODE: units", "EXTRA_SANS: api.example.test") }, "kube-apiserver")
		master.Run("curl", "--silent", "--show-error", "--fail", "--cacert", "/etc/kubernetes/pki/ca.crt",
			"--resolve", "api.example.test:6443:"+master.IP, "https://api.example.test:6443/livez")
	})
	step(t, "the Secrets' key is rotated", func(t *testing.T) { proveSecretsKeyRotates(t, master.For(t)) })

	worker := nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	server := "KUBERNETES_MASTER_NAME: " + master.IP
	token := master.Run("hyperkube", "node", "token", "--ttl=1h")
	step(t, "a worker refuses an expired token, another cluster, and a name in use", func(t *testing.T) {
		worker := worker.For(t)
		expired := master.For(t).Run("hyperkube", "node", "token", "--ttl=1ms")
		for bad, message := range map[string]string{expired: "has expired", token[:24] + strings.Repeat("0", 64): "another cluster or an impostor"} {
			worker.WriteFile("/root/kube-env", testnode.KubeEnv(server, "KUBE_JOIN_TOKEN: "+bad), 0o600)
			wantRefusal(t, worker, message, "hyperkube", "node", "configure", "--env", "/root/kube-env")
		}
		worker.WriteFile("/root/kube-env", testnode.KubeEnv(server, "KUBE_JOIN_TOKEN: "+token, "HOSTNAME_OVERRIDE: "+master.Name), 0o600)
		wantRefusal(t, worker, "belongs to another machine", "hyperkube", "node", "configure", "--env", "/root/kube-env")
		worker.Shell("test ! -e /etc/kubernetes/pki/ca.crt && test ! -e /etc/kubernetes/kube-env")
	})
	step(t, "a worker joins, and Services are reached across nodes", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		log := configureNode(worker, server, "KUBE_JOIN_TOKEN: "+token, "KUBE_PROXY_MODE: nftables")
		master.AwaitReady(worker)
		addPodRoutes(master, worker)
		awaitWeb(worker, url)
		remote := deployWeb(master, worker)
		awaitWeb(master, remote)
		wantText(t, "a request from pod to pod", master.Kubectl("exec", "deployment/web-"+worker.Name, "--", "busybox", "wget", "-T", "20", "-qO-", url), testnode.WorkloadGreeting)
		checkProxyIdentity(t, worker)
		secret := strings.Split(token, ".")[1]
		if strings.Contains(log+worker.Shell("journalctl; ps -ww ax; cat /run/motd.d/*")+master.Run("journalctl"), secret) {
			t.Error("the token is in a log or an argument")
		}
		// Only kube-env has it, and set-up's copy of that.
		const applied = "/var/lib/hyperkube/applied.json"
		if files := worker.Shell("grep -rl " + secret + " /etc /var/lib/hyperkube /var/lib/kubelet/config.yaml | grep -v kube-env || true"); files != applied {
			t.Errorf("the token outlives the join in %s", files)
		}
		wantText(t, "the applied kube-env's mode", worker.Run("stat", "--format=%a", applied), "600")
	})
	master.Kubectl("delete", "secret", "--namespace=kube-system", "bootstrap-token-"+token[:6])
	worker.Reboot()
	step(t, "a worker that has joined needs no token", func(t *testing.T) {
		awaitSetup(worker.For(t))
		addPodRoutes(master.For(t), worker.For(t))
		awaitWeb(worker.For(t), url)
	})
	worker.PowerCut()

	step(t, "the monitor recovers a frozen kube-proxy unit", func(t *testing.T) {
		master := master.For(t)
		master.WriteFile("/etc/default/hyperkube-monitor", eagerMonitor, 0o644)
		master.Run("systemctl", "restart", "hyperkube-monitor")
		checkRecovers(t, master, "kube-proxy")
		master.Shell("rm /etc/default/hyperkube-monitor; systemctl restart hyperkube-monitor")
	})
	step(t, "a worker whose certificates have expired comes back", func(t *testing.T) {
		checkWorkerReturns(t, master.For(t), worker.For(t))
		worker.PowerCut()
	})
	step(t, "switching modes never runs a server twice", func(t *testing.T) {
		master := master.For(t)
		if !offersCBC(master, "6443") || !offersCBC(master, "10250") {
			t.Error("with no profile, a server refuses the client that stands for a weak one")
		}
		master.WriteFile("/root/list", listServers, 0o644)
		master.WriteFile("/root/watch", `while sleep 0.2; do
			[ $(sh -c "$(cat /root/list)" kube-proxy | wc -l) -lt 2 ] || ps axf >>/root/twice
		done`, 0o644)
		master.Run("systemd-run", "--unit=watch", "sh", "/root/watch")
		for _, mode := range []string{"pods", "units"} {
			configureNode(master, controlPlane, "KUBE_MODE: "+mode, hardening)
			inPod := strings.Contains(master.Run("cat", "/proc/"+serverPIDs(t, master)["kube-proxy"]+"/cgroup"), "kubepods")
			if inPod != (mode == "pods") {
				t.Errorf("in %s mode, kube-proxy is in a pod: %t", mode, inPod)
			}
			master.Kubectl("get", "deployment", "web-"+master.Name)
			awaitWeb(master, url)
		}
		master.Shell("systemctl is-active watch; systemctl stop watch; ! cat /root/twice")
	})
	t.Run("the CIS profile, which came with that switch, holds", func(t *testing.T) { checkHardened(t, master.For(t)) })
	step(t, "reset asks, then leaves only the operator's files", func(t *testing.T) { checkReset(t, master.For(t)) })
	t.Run("a new kube-env makes a new cluster, on an outside etcd", func(t *testing.T) { checkOutsideEtcd(t, master.For(t)) })
}

func checkReset(t *testing.T, n *testnode.Node) {
	// A volume that a pod has mounted is not the node's to empty. Until it is mounted, the kubelet may remove its folder.
	n.Await("", "sh", "-ec", `mkdir -p /srv/volume '/var/lib/kubelet/pods/x/my volume'; echo data >/srv/volume/file
		mount --bind /srv/volume '/var/lib/kubelet/pods/x/my volume'; echo '# mine' >/etc/default/kubelet`)
	wantRestarts(t, n, func() { wantRefusal(t, n, "CLUSTER'S DATA: /var/lib/etcd/member", "hyperkube", "node", "reset") })
	if warnings := n.Shell("echo yes | hyperkube node reset 2>&1 | grep warning || true"); warnings != "" {
		t.Error(warnings)
	}
	// The images stay in the host's runtime, and so does the list of those that a later release may delete.
	const want = "/etc/default/kubelet /etc/kubernetes/kube-env.old /etc/kubernetes/kube-env.reset /srv/volume/file /var/lib/hyperkube/images.json"
	if left := n.Shell("find /etc/default/kubelet /etc/kubernetes /etc/cni /srv /var/lib/etcd /var/lib/hyperkube /var/lib/kubelet -type f ! -path '*/backups/*' | sort | xargs"); left != want {
		t.Errorf("left after a reset: %s", left)
	}
	if left := n.Shell("ps ax -o args | grep -e '[k]ube' -e '[e]tcd' -e '[h]ttpd' || true; iptables-save | grep KUBE-SERVICES || true"); left != "" {
		t.Errorf("left after a reset: %s", left)
	}
}

func checkOutsideEtcd(t *testing.T, n *testnode.Node) {
	const url = "http://127.0.0.1:12379"
	n.Run("systemd-run", "--unit=outside", "hyperkube", "etcd", "--data-dir=/srv/etcd", "--listen-client-urls="+url, "--advertise-client-urls="+url)
	n.WriteKubeEnv(controlPlane, "KUBE_MODE: units", "ETCD_SERVERS: "+url, "HOSTNAME_OVERRIDE: Renamed", "KUBE_BRIDGE: false")
	awaitSetup(n)
	n.Kubectl("get", "node", "renamed")
	n.Shell("! systemctl is-active etcd && ! ls /var/lib/etcd/member && ! ls /etc/kubernetes/pki/etcd/* && ! ls /etc/cni/net.d/*")
	if deployments := n.Kubectl("get", "deployments", "--output=name"); deployments != "" {
		t.Errorf("the new cluster has %s", deployments)
	}
}
