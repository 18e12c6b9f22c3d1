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
	bundledUnit   = "hyperkube-containerd.service"
	bundledSocket = "unix:///run/hyperkube/containerd/containerd.sock"
	hostsSocket   = "unix:///run/containerd/containerd.sock"
	// otherContainerd is a version other than the default.
	otherContainerd = "v2.3.6"
)

// runInstaller copies the self-installing file to a node, runs it with a kube-env, and returns what it said.
func runInstaller(n *testnode.Node, dist string, lines ...string) string {
	n.Copy(installerIn(dist), "/root/hyperkube.run")
	n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
	return n.Shell("/root/hyperkube.run --env /root/kube-env 2>&1")
}

// serveByName deploys a web server on the member, and returns the command by which its pod asks a Service of the master's.
func serveByName(t testing.TB, master, member *testnode.Node) []string {
	member.Copy(testnode.WorkloadArchive(t), "/root/workload.tar")
	member.Run("hyperkube", "node", "load-images", "/root/workload.tar")
	apply(master, fmt.Sprintf(webManifest, "web-"+member.Name, member.Name, testnode.WorkloadImage))
	ask := fetchFrom("deployment/web-"+member.Name, "web-"+master.Name)
	master.Await(testnode.WorkloadGreeting, ask...)
	return ask
}

func mainPID(n *testnode.Node, unit string) string {
	return n.Run("systemctl", "show", "--property=MainPID", "--value", unit)
}

// wantUndisturbed requires that the node's web servers are the same processes after a change, and their pods as old.
func wantUndisturbed(t *testing.T, n *testnode.Node, change func()) {
	t.Helper()
	const list = `pgrep -f '[b]usybox httpd'; hyperkube crictl ps --all --quiet --name '^web$'; hyperkube crictl pods --quiet --name '^web-'`
	before := n.Shell(list)
	change()
	if after := n.Shell(list); after != before {
		t.Errorf("the workloads were\n%s\nand are\n%s", before, after)
	}
}

// otherRuntime returns a second revision of the release, with another version of containerd.
func otherRuntime(t *testing.T) string {
	dir := t.TempDir()
	specFile := writeRuntimeSpec(t, dir)
	must(t, os.WriteFile(specFile, []byte("revision: 2\nruntime: "+otherContainerd+"\n"), 0o644))
	run(t, hyperpack(t), "build", "-f", specFile, "-o", filepath.Join(dir, "dist"), "--only=bundle")
	return filepath.Join(dir, "dist")
}

func wantNoBundledRuntime(n *testnode.Node) {
	n.Shell(`for left in /var/lib/hyperkube/runtime /var/lib/hyperkube/containerd /run/hyperkube/containerd \
		/etc/systemd/system/hyperkube-containerd.service* /etc/systemd/system/*/*hyperkube-containerd* /etc/systemd/system/*/*hyperkube-runtime* \
		/etc/systemd/system/hyperkube-mirror-proxy* /etc/systemd/system/*/hyperkube-mirror-proxy*; do
			if [ -f "$left" ] || [ -L "$left" ] || [ -n "$(ls -A "$left" 2>/dev/null)" ]; then echo "$left is left"; exit 1; fi
		done
		if pgrep -af '[/]var/lib/hyperkube/runtime/.*/bin/'; then exit 1; fi`)
}

func TestABareNode(t *testing.T) {
	t.Parallel()
	release := runtimeDist(t)
	master, worker := testnode.Start(t, testnode.BareDebian12), testnode.Start(t, testnode.Bare)
	testnode.Link(master, worker)
	fresh := diskOf(t, master)
	t.Run("a host that falls short is refused as it is", func(t *testing.T) {
		n := master.For(t)
		n.Shell("for name in containerd runc iptables nft; do if command -v $name; then exit 1; fi; done; test ! -e /usr/lib/cni")
		n.Copy(installerIn(release), "/root/hyperkube.run")
		n.Shell("mkdir /var/lib/hyperkube; mount -t tmpfs -o noexec tmpfs /var/lib/hyperkube")
		defer n.Run("umount", "/var/lib/hyperkube")
		wantRefusal(t, n, "noexec", "/root/hyperkube.run")
		n.Shell("test ! -e /usr/bin/hyperkube")
	})
	var ask []string
	step(t, "Debian 12 goes from the one file to a Service's answer by name", func(t *testing.T) {
		master := master.For(t)
		wantText(t, "the system", master.Run("cat", "/etc/os-release"), `VERSION_ID="12"`)
		wantText(t, "the result", runInstaller(master, release, wholeCluster), "is Ready")
		ask = serveByName(t, master, master)
	})
	t.Run("runc and the tools use no library of the host's", func(t *testing.T) { checkOwnLibraries(t, master.For(t)) })
	t.Run("a pod may open many files", func(t *testing.T) { checkPodLimits(t, master.For(t)) })
	var askAcross []string
	step(t, "a second node joins, whose kube-proxy is a unit on the bundled iptables", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		runInstaller(worker, release, "KUBE_MODE: units", "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
		askAcross = serveByName(t, master, worker)
	})
	t.Run("the node's commands know the runtime", func(t *testing.T) { checkBundledTools(t, master.For(t), worker.For(t)) })
	t.Run("a host port is mapped by the bundled iptables", func(t *testing.T) {
		master := master.For(t)
		master.Kubectl("run", "port", "--image="+testnode.WorkloadImage, "--override-type=strategic", fmt.Sprintf(
			`--overrides={"spec":{"nodeName":%q,"containers":[{"name":"port","ports":[{"containerPort":8080,"hostPort":8088}]}]}}`, worker.Name))
		awaitWeb(master, "http://"+worker.IP+":8088")
		master.Kubectl("delete", "pod", "port")
	})
	t.Run("drop-ins, mirrors and a proxy reach it", func(t *testing.T) { checkBundledSettings(t, worker.For(t)) })
	t.Run("a pull secret goes only to a private mirror of its registry", func(t *testing.T) { checkMirrors(t, worker.For(t)) })
	t.Run("the monitor restarts it when it hangs", func(t *testing.T) {
		n := worker.For(t)
		wantUndisturbed(t, n, func() {
			frozen := mainPID(n, bundledUnit)
			n.Run("kill", "-STOP", frozen)
			n.Await("", "test", "!", "-e", "/proc/"+frozen)
			n.Await("", "hyperkube", "node", "status")
		})
		wantText(t, "the monitor's log", n.Run("journalctl", "--unit=hyperkube-monitor"), "restarting containerd,")
	})
	t.Run("a reset takes it away", func(t *testing.T) {
		master, n := master.For(t), worker.For(t)
		master.Await(testnode.WorkloadGreeting, askAcross...)
		n.Run("hyperkube", "node", "ctr", "run", "--detach", "--null-io", "--net-host", testnode.WorkloadImage, "by-hand")
		n.Run("hyperkube", "node", "reset", "--yes")
		wantNoBundledRuntime(n)
		n.Shell("if pgrep -af '[b]usybox httpd'; then exit 1; fi; test ! -e /sys/class/net/cni0; hyperkube node reset --yes")
		n.PowerCut()
	})
	t.Run("it is back after a power cut", func(t *testing.T) {
		n := master.For(t)
		n.Reboot()
		n.Await(testnode.WorkloadGreeting, "kubectl", "exec", "deployment/web-"+n.Name, "--", "busybox", "cat", "/www/index.html")
		n.Await(testnode.WorkloadGreeting, ask...)
		if starts := n.Shell("journalctl --boot --unit=hyperkube-configure | grep 'restarting the runtime' || true"); starts != "" {
			t.Errorf("set-up restarted a runtime that had just started: %s", starts)
		}
	})
	t.Run("a purge leaves a fresh machine", func(t *testing.T) {
		atLength(t, master, "hyperkube node uninstall --yes --purge", "hyperkube is uninstalled")
		wantFresh(t, master.For(t), fresh)
	})
}

func checkBundledTools(t *testing.T, master, worker *testnode.Node) {
	for _, n := range []*testnode.Node{master, worker} {
		wantText(t, "the findings", n.Await("", "hyperkube", "node", "check"), "the release's containerd", bundledSocket)
		wantText(t, "the status", n.Await("", "hyperkube", "node", "status"), "containerd")
		wantText(t, "crictl's list", n.Run("hyperkube", "crictl", "pods"), "web-"+n.Name)
		wantText(t, "ctr's list", n.Run("hyperkube", "node", "ctr", "images", "list", "--quiet"), testnode.WorkloadImage)
		wantText(t, "the report", n.Shell("cd /root; tar -tzf $(hyperkube node report)"), "journal/"+bundledUnit, "runtime/config.toml")
		if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); planned != "" {
			t.Errorf("on %s, which is set up, a run would:\n%s", n.Name, planned)
		}
		if made := n.Shell("ls -d /run/containerd /var/lib/containerd /opt/containerd /run/nri /opt/cni 2>/dev/null || true"); made != "" {
			t.Errorf("on %s the runtime made folders that are the host's: %s", n.Name, made)
		}
	}
	master.Await(`pod="web-`+master.Name, "kubectl", "get", "--raw", "/api/v1/nodes/"+master.Name+"/proxy/metrics/cadvisor")
	master.Await("web-"+worker.Name, "kubectl", "top", "pod")
}

func checkBundledSettings(t *testing.T, n *testnode.Node) {
	const dropIn = "/etc/containerd/conf.d/mine.toml"
	running := mainPID(n, bundledUnit)
	n.WriteFile(dropIn, "version = 3\n[plugins\n", 0o644)
	wantRefusal(t, n, dropIn+": line 2", "hyperkube", "node", "configure")
	if now := mainPID(n, bundledUnit); now != running {
		t.Errorf("a refused run restarted the runtime: %s, then %s", running, now)
	}
	// As a tool writes it for the host's containerd: with that one's folders and socket.
	n.WriteFile(dropIn, `version = 3
root = "/var/lib/containerd"
[grpc]
  address = "/run/containerd/containerd.sock"
[plugins."io.containerd.cri.v1.runtime"]
  max_container_log_line_size = 65536
`, 0o644)
	n.Shell(`printf '%s\n' 'HTTPS_PROXY: http://127.0.0.1:3128' 'KUBE_REGISTRY_MIRRORS: far.test=http://` + mirrorAddress + `' >>/etc/kubernetes/kube-env`)
	wantUndisturbed(t, n, func() { n.Run("hyperkube", "node", "configure") })
	wantText(t, "the runtime's settings", n.Run("hyperkube", "crictl", "info"), `"maxContainerLogLineSize": 65536`)
	wantText(t, "its environment", n.Run("cat", "/proc/"+mainPID(n, bundledUnit)+"/environ"), "HTTPS_PROXY=http://127.0.0.1:3128")
	n.Shell("test ! -e /var/lib/containerd; test ! -e /run/containerd")
	serveMirror(t, n, "app:1")
	n.Run("hyperkube", "crictl", "pull", "far.test/app:1")
}

func TestLongBundledRuntimeIsReplaced(t *testing.T) {
	t.Parallel()
	first, second := runtimeDist(t), otherRuntime(t)
	n := testnode.Start(t, testnode.Bare)
	runInstaller(n, first, wholeCluster)
	wantText(t, "the manual's commands", n.Shell(commandsOf(t, "docs/operator/runtime.md", "node")), bundledSocket, "etcd-"+n.Name, "/pause:")
	ask := serveByName(t, n, n)
	n.Copy(bundleIn(second), "/root/second.tar.zst")
	for _, move := range []struct {
		command []string
		to      string
	}{{[]string{"install", "/root/second.tar.zst"}, second}, {[]string{"rollback"}, first}} {
		step(t, move.command[0]+" restarts no workload", func(t *testing.T) {
			n := n.For(t)
			wantUndisturbed(t, n, func() { n.Run(append([]string{"hyperkube", "node"}, move.command...)...) })
			version := strings.TrimPrefix(readRelease(t, move.to).Platforms[0].Runtime.Containerd, "v")
			n.Await(version, "kubectl", "get", "node", n.Name, "--output=jsonpath={.status.nodeInfo.containerRuntimeVersion}")
			// It is the old shim that runs this, with a runc whose folder is gone.
			n.Await(testnode.WorkloadGreeting, ask...)
			if folders := strings.Fields(n.Shell("ls -d /var/lib/hyperkube/runtime/programs-*")); len(folders) != 1 {
				t.Errorf("the programs are in %q", folders)
			}
		})
	}
	t.Run("a release without it is refused", func(t *testing.T) {
		n := n.For(t)
		n.Copy(bundleIn(dist(t)), "/root/without.tar.zst")
		running := mainPID(n, "kubelet")
		wantRefusal(t, n, "CONTAINER_RUNTIME_ENDPOINT", "hyperkube", "node", "install", "/root/without.tar.zst")
		wantText(t, "the kubelet's process", mainPID(n, "kubelet"), running)
	})
	t.Run("a pod of the first shim ends cleanly", func(t *testing.T) {
		n := n.For(t)
		n.Kubectl("delete", "deployment", "web-"+n.Name)
		n.Await("gone", "sh", "-c", `[ -n "$(hyperkube crictl pods --quiet --name '^web-')" ] || echo gone`)
	})
}

func TestLongBundledBesideDocker(t *testing.T) {
	t.Parallel()
	n := testnode.New(t, testnode.Docker)
	n.FitBundledRuntime()
	n.Boot()
	n.Copy(testnode.WorkloadArchive(t), "/root/workload.tar")
	n.Await("", "docker", "load", "--input", "/root/workload.tar")
	n.Run("docker", "run", "--detach", "--name=old", "--publish=8081:8080", testnode.WorkloadImage)
	const hosts = `docker inspect --format '{{.State.Pid}}' old; systemctl show --property=MainPID docker containerd
		ctr namespaces list --quiet; ctr --namespace=k8s.io images list --quiet; cat /etc/containerd/config.toml`
	before := n.Shell(hosts)
	wantText(t, "the firewall", n.Run("iptables", "-S", "FORWARD"), "-P FORWARD DROP")
	dockerWorks := func(t *testing.T) {
		n := n.For(t)
		if after := n.Shell(hosts); after != before {
			t.Errorf("the host's runtime was\n%s\nand is\n%s", before, after)
		}
		awaitWeb(n, "http://"+n.IP+":8081")
		address := n.Run("docker", "inspect", "--format={{.NetworkSettings.Networks.bridge.IPAddress}}", "old")
		n.Await(testnode.WorkloadGreeting, "docker", "run", "--rm", testnode.WorkloadImage, "busybox", "wget", "-T", "2", "-qO-", "http://"+address+":8080")
	}
	var ask []string
	step(t, "from the one file to a Service's answer by name", func(t *testing.T) {
		n := n.For(t)
		wantText(t, "the result", runInstaller(n, runtimeDist(t), wholeCluster, "KUBE_BUILTINS: dns, network"), "is Ready")
		ask = serveByName(t, n, n)
		wantText(t, "the findings", n.Await("", "hyperkube", "node", "check"), bundledSocket)
	})
	t.Run("Docker's containers go on working", dockerWorks)
	t.Run("a second node joins", func(t *testing.T) {
		worker := testnode.Start(t, testnode.Bare)
		testnode.Link(n, worker)
		runInstaller(worker, runtimeDist(t), "KUBERNETES_MASTER_NAME: "+n.IP, "KUBE_JOIN_TOKEN: "+n.For(t).Run("hyperkube", "node", "token"))
		serveByName(t, n.For(t), worker)
		n.For(t).Await(testnode.WorkloadGreeting, ask...)
	})
	t.Run("a reset leaves only the host's runtime", func(t *testing.T) {
		n.For(t).Run("hyperkube", "node", "reset", "--yes")
		wantNoBundledRuntime(n.For(t))
		dockerWorks(t)
	})
}

func TestLongNodeChoosesItsRuntime(t *testing.T) {
	t.Parallel()
	n := nodeWithBundle(t, dist(t))
	n.FitBundledRuntime()
	configureNode(n, controlPlane)
	url := deployWeb(n, n)
	step(t, "a node on the host's runtime stays there", func(t *testing.T) {
		n := n.For(t)
		n.Copy(bundleIn(repackRuntime(t, "revision: 2\nruntime: true\n", "--only=bundle")), "/root/second.tar.zst")
		wantUndisturbed(t, n, func() { n.Run("hyperkube", "node", "install", "/root/second.tar.zst") })
		wantNoBundledRuntime(n)
	})
	const hostsTasks = "ctr --namespace=k8s.io tasks list --quiet"
	step(t, "its kube-env moves it to the carried one", func(t *testing.T) {
		n := n.For(t)
		configureNode(n, controlPlane, "CONTAINER_RUNTIME_ENDPOINT: "+bundledSocket)
		n.Run("hyperkube", "node", "load-images", "/root/workload.tar")
		awaitWeb(n, url)
		if left := n.Shell(hostsTasks); left != "" {
			t.Errorf("the host's runtime still runs %s", left)
		}
	})
	step(t, "and back", func(t *testing.T) {
		n := n.For(t)
		configureNode(n, controlPlane, "CONTAINER_RUNTIME_ENDPOINT: "+hostsSocket)
		wantNoBundledRuntime(n)
		awaitWeb(n, url)
	})
}

func TestLongBundledInKubeadmMode(t *testing.T) {
	t.Parallel()
	n := testnode.Start(t, testnode.Bare)
	wantText(t, "the result", runInstaller(n, runtimeDist(t), wholeCluster, "KUBE_MODE: kubeadm", "KUBE_BUILTINS: dns, network"), "kubeadm init")
	n.Run("kubeadm", "init", "--config", "/etc/kubernetes/kubeadm.yaml", forgiveHost)
	serveByName(t, n, n)
	wantText(t, "the findings", n.Await("", "hyperkube", "node", "check"), bundledSocket)
	n.Run("hyperkube", "node", "reset", "--yes")
	wantNoBundledRuntime(n)
}
