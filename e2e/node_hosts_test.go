//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/vishvananda/netns"

	"hyperpack/e2e/testnode"
)

// The host's containerd reads its configuration from elsewhere, and an import has the CRI section.
var awkwardHost = map[string]string{
	"/etc/systemd/system/containerd.service.d/elsewhere.conf": "[Service]\nEnvironment=CONFIG=/opt/containerd/main.toml\n" +
		"ExecStart=\nExecStart=/usr/bin/containerd --config ${CONFIG}\n",
	"/opt/containerd/main.toml": "version = 2\nimports = [\"conf.d/*.toml\"]\n",
	"/opt/containerd/conf.d/cri.toml": `[plugins."io.containerd.grpc.v1.cri"]
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
`,
	"/etc/cni/net.d/87-podman-bridge.conflist": `{"cniVersion":"0.4.0","name":"podman","plugins":[{"type":"bridge","bridge":"cni-podman0"}]}`,
	"/etc/cni/net.d/99-loopback.conf":          `{"type":"loopback"}`,
}

func workloadImage(t *testing.T) v1.Image {
	workload, err := tarball.ImageFromPath(testnode.WorkloadArchive(t), nil)
	must(t, err)
	return workload
}

// byIndexDigest returns a spec that carries the workload, and the name by its index's digest.
func byIndexDigest(t *testing.T) (spec, image string) {
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: workloadImage(t), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}},
	})
	dir, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	must(t, dir.AppendIndex(index))
	digest, err := index.Digest()
	must(t, err)
	image = "example.test/pinned:1@" + digest.String()
	return fmt.Sprintf("extraImages: [{from: 'oci:%s', name: '%s'}]\n", dir, image), image
}

const mirrorAddress = "127.0.0.1:5000"

// serveMirror runs a registry on the node's loopback, which holds the workload under this name.
func serveMirror(t *testing.T, n *testnode.Node, image string) {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	own := httptest.NewServer(handler)
	defer own.Close()
	target, err := name.NewTag(own.Listener.Addr().String() + "/" + image)
	must(t, err)
	must(t, remote.Write(target, workloadImage(t)))

	inNode := &httptest.Server{Config: &http.Server{Handler: handler}}
	// The thread must return and live on: nodes that it has started would die with it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	must(t, err)
	defer home.Close()
	network, err := netns.GetFromPath(n.LivePath("/proc/1/ns/net"))
	must(t, err)
	defer network.Close()
	must(t, netns.Set(network))
	inNode.Listener, err = net.Listen("tcp", mirrorAddress)
	must(t, errors.Join(err, netns.Set(home)))
	inNode.Start()
	t.Cleanup(inNode.Close)
}

func TestNodeOnAnAwkwardHost(t *testing.T) {
	t.Parallel()
	const proxy = "http://me:pa$s@127.0.0.1:9"
	spec, image := byIndexDigest(t)
	release := repack(t, spec, "--only", "bundle")
	n := testnode.New(t, testnode.Containerd)
	run(t, hyperkubeIn(dist(t)), "node", "install", bundleIn(release), "--root", n.Root)
	for path, text := range awkwardHost {
		n.WriteFile(path, text, 0o644)
	}
	n.Boot()
	n.Run("systemctl", "start", "containerd")
	n.Run("iptables", "--policy", "FORWARD", "DROP")
	n.Shell("ip link add lan0 up type veth peer name lan1; ip link set lan1 up; ip address add 10.244.0.7/23 dev lan0")
	untouched := n.Run("cat", "/etc/containerd/config.toml")
	starts := func() int {
		return strings.Count(n.Run("journalctl", "--unit=containerd"), "containerd successfully booted")
	}

	step(t, "becomes Ready with one restart of containerd", func(t *testing.T) {
		n := n.For(t)
		said := configureNode(n, controlPlane, "HTTPS_PROXY: '"+proxy+"'", "KUBE_REGISTRY_MIRRORS: far.test=http://"+mirrorAddress)
		wantText(t, "the verdict", said, "is Ready")
		wantText(t, "the report", n.Run("hyperkube", "node", "check"), "pods have 10.212.0.0/16")
		if plan := n.Run("hyperkube", "node", "configure", "--dry-run"); strings.Contains(plan, "containerd") || strings.Contains(plan, "FORWARD") {
			t.Errorf("a second run would: %s", plan)
		}
		if got := starts(); got != 2 || n.Run("cat", "/etc/containerd/config.toml") != untouched {
			t.Errorf("containerd started %d times, or a file that it does not read was edited", got)
		}
		wantText(t, "containerd's environment", n.Shell(`tr '\0' '\n' </proc/$(systemctl show --value --property=MainPID containerd)/environ`), "HTTPS_PROXY="+proxy)
		if strings.Contains(said+n.Shell("journalctl; systemctl show containerd"), "pa$s") {
			t.Error("the proxy's password is in a log")
		}
	})
	step(t, "an image comes from the mirror", func(t *testing.T) {
		serveMirror(t, n.For(t), "app:1")
		n.For(t).Run("hyperkube", "crictl", "pull", "far.test/app:1")
	})
	podsTalk := func(t *testing.T) {
		n := n.For(t)
		n.Await(testnode.WorkloadGreeting, "sh", "-c", `kubectl exec a -- busybox timeout 3 busybox wget -qO- \
			"http://$(kubectl get pod b --output='jsonpath={.status.podIP}'):8080"`)
	}
	for _, pod := range []string{"a", "b"} {
		n.Await("", "kubectl", "run", pod, "--image="+image, "--image-pull-policy=Never")
	}
	step(t, "pods named by an index's digest reach each other through the firewall", podsTalk)
	step(t, "check sees the rules go, and a boot brings them back before Docker would start", func(t *testing.T) {
		n := n.For(t)
		// The monitor would put the rule back.
		stopMonitor(n)
		n.Run("iptables", "--delete", "FORWARD", "--jump", "HYPERKUBE-FORWARD")
		report, _ := n.Try("hyperkube", "node", "check")
		wantText(t, "the report", report, "drops forwarded packets")
		n.Reboot()
		awaitSetup(n)
		n.Run("iptables", "--policy", "FORWARD", "DROP")
		podsTalk(t)
		wantText(t, "the bridge, now that lan0 is gone", n.Run("ip", "address", "show", "cni0"), "10.212.0.1/24")
	})
	step(t, "reset takes out what set-up put in", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "reset", "--yes")
		left := n.Shell(`iptables -S; find /opt/cni /etc/cni /etc/containerd /etc/systemd/system/containerd.service.d -type f
			tr '\0' '\n' </proc/$(systemctl show --value --property=MainPID containerd)/environ`)
		wantText(t, "what is left", left, "87-podman-bridge.conflist", "99-loopback.conf", "-P FORWARD DROP")
		for _, ours := range []string{"HYPERKUBE", "hyperkube", "/opt/cni/bin/", "PROXY", "hosts.toml"} {
			if strings.Contains(strings.ReplaceAll(left, "KUBE-PROXY", ""), ours) {
				t.Errorf("%s is left:\n%s", ours, left)
			}
		}
	})
}
