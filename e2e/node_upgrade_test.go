//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
)

const extraImage = "example.test/extra:v1"

// richerSpec is a rebuild with an add-on and an extra image, the workload under another name.
func richerSpec(t *testing.T) string {
	dir := t.TempDir()
	image, err := tarball.ImageFromPath(testnode.WorkloadArchive(t), nil)
	must(t, err)
	tag, err := name.NewTag(extraImage)
	must(t, err)
	must(t, tarball.WriteToFile(filepath.Join(dir, "extra.tar"), tag, image))
	addon := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-addon, namespace: default}\n"
	must(t, os.WriteFile(filepath.Join(dir, "addon.yaml"), []byte(addon), 0o644))
	return fmt.Sprintf("revision: 2\nextraImages: ['docker-archive:%[1]s/extra.tar']\naddons: {extra: '%[1]s/addon.yaml'}\n", dir)
}

func wantConfigMaps(t *testing.T, n *testnode.Node, want string) {
	t.Helper()
	if got := n.Kubectl("get", "configmaps", "--selector=test", "--output=jsonpath={.items[*].metadata.name}"); got != want {
		t.Errorf("the ConfigMaps are %q, want %q", got, want)
	}
}

func addConfigMap(n *testnode.Node, name string) {
	n.Kubectl("create", "configmap", name)
	n.Kubectl("label", "configmap", name, "test=yes")
}

// wantRelease checks that a node in pods mode runs this release, and pins its images.
func wantRelease(t *testing.T, n *testnode.Node, dist string) {
	t.Helper()
	release := readRelease(t, dist)
	wantText(t, "the status", n.Await("", "hyperkube", "node", "status", "--json"), `"release": "`+release.Tag+`"`)
	n.Await(release.Tag+" end", "kubectl", "get", "pod", "--namespace=kube-system", "kube-apiserver-"+n.Name, "--output=jsonpath={.spec.containers[0].image} end")
	wantText(t, "the versions", n.Kubectl("version"), "Server Version: "+release.Version)
	wantPinned(t, n, release)
}

func wantPinned(t *testing.T, n *testnode.Node, release *releaseinfo.Release) {
	t.Helper()
	pinned := pinnedImages(t, n)
	for _, image := range slices.Concat(release.Platforms[0].Images, release.Platforms[0].ExtraImages) {
		if !slices.Contains(pinned, image.ID) {
			t.Errorf("the image %s of %s is not pinned", image.Name, release.Tag)
		}
	}
}

// pinnedImages returns the sorted IDs that the kubelet's garbage collector is told to spare.
func pinnedImages(t *testing.T, n *testnode.Node) (ids []string) {
	connection, err := grpc.NewClient("unix://"+n.LivePath("/run/containerd/containerd.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer connection.Close()
	list, err := cri.NewImageServiceClient(connection).ListImages(t.Context(), &cri.ListImagesRequest{})
	must(t, err)
	for _, image := range list.Images {
		if image.Pinned {
			ids = append(ids, image.Id)
		}
	}
	slices.Sort(ids)
	return ids
}

const (
	snapshots        = "/var/lib/hyperkube/etcd-snapshots"
	droppedConfigMap = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {generateName: dropped-, labels: {test: 'yes'}}}\n"
)

// wantWorkerFollows has a worker, which nobody has touched since the data went back, run a new pod behind a new Service.
func wantWorkerFollows(t *testing.T, master, worker *testnode.Node, name string) {
	t.Helper()
	start := time.Now()
	master.WriteFile("/root/web.yaml", fmt.Sprintf(webManifest, name, worker.Name, testnode.WorkloadImage), 0o644)
	master.Kubectl("apply", "--filename=/root/web.yaml")
	awaitWeb(worker, "http://"+master.Kubectl("get", "service", name, "--output=jsonpath={.spec.clusterIP}"))
	t.Logf("the worker answered after %s", time.Since(start).Round(time.Second))
}

func TestUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	old, next := dist(t), repack(t, richerSpec(t), "--only", "bin,bundle")
	// The scheduler of this one passes every check of its flags, and then cannot start. Its API server takes writes.
	broken := repack(t, "revision: 3\nargs: {kube-scheduler: [--config=/etc/hostname]}\n", "--only", "bundle")
	n, worker := nodeWithBundle(t, old), nodeWithBundle(t, old)
	testnode.Link(n, worker)
	n.Copy(bundleIn(next), "/root/next.tar.zst")
	n.Copy(bundleIn(broken), "/root/broken.tar.zst")
	n.WriteFile("/etc/default/kubelet", "DAEMON_ARGS=--v=1\n", 0o644)
	configureNode(n, controlPlane)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+n.IP, "KUBE_JOIN_TOKEN: "+n.Run("hyperkube", "node", "token"))
	worker.LoadWorkload()
	url := deployWeb(n, n)
	addConfigMap(n, "before")
	n.WriteFile("/root/many.yaml", strings.Repeat(droppedConfigMap, 300), 0o644)
	const kept = "sha256sum /etc/default/kubelet /etc/kubernetes/*.conf /etc/kubernetes/pki/*.*"
	keptBefore := n.Shell(kept)

	step(t, "a truncated bundle or a full disk changes nothing", func(t *testing.T) {
		n := n.For(t)
		before := installedFiles(n)
		wantRestarts(t, n, func() {
			for _, size := range []string{"20000000", "-2"} {
				n.Shell("head --bytes=" + size + " /root/next.tar.zst >/root/cut.tar.zst")
				wantRefusal(t, n, "cut short", "hyperkube", "node", "install", "/root/cut.tar.zst")
			}
			wantRefusal(t, n, "no previous release", "hyperkube", "node", "rollback")
			n.Shell("mkdir " + snapshots + "; mount -t tmpfs -o size=1m tmpfs " + snapshots)
			wantRefusal(t, n, "for a snapshot of etcd", "hyperkube", "node", "install", "/root/next.tar.zst")
			n.Shell("umount " + snapshots + "; rmdir " + snapshots)
		})
		if after := installedFiles(n); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})
	step(t, "a rollout keeps the cluster, and a mask", func(t *testing.T) {
		n := n.For(t)
		n.Run("systemctl", "mask", "--now", "hyperkube-monitor")
		atLength(t, n, "hyperkube node rollout /root/next.tar.zst", "every node runs "+readRelease(t, next).Tag)
		wantRelease(t, n, next)
		wantRunning(t, worker.For(t), next, "kubelet", "kube-proxy")
		wantPinned(t, worker.For(t), readRelease(t, next))
		wantNoTrace(t, n, n, worker)
		wantConfigMaps(t, n, "before")
		awaitWeb(n, url)
		addConfigMap(n, "between")
	})
	step(t, "the release's extra image and add-on are put to use", func(t *testing.T) {
		n := n.For(t)
		n.Kubectl("run", "extra", "--image="+extraImage, `--overrides={"spec":{"nodeName":"`+n.Name+`"}}`)
		n.Kubectl("wait", "--for=condition=Ready", "--timeout=4m", "pod/extra")
		n.Kubectl("delete", "pod", "extra", "--grace-period=1", "--wait=false")
		configureNode(n, controlPlane, "KUBE_ADDONS: extra")
		n.Kubectl("get", "configmap", "from-addon")
		wantRefusal(t, n, `no add-on "extra"`, "hyperkube", "node", "rollback")
		configureNode(n, controlPlane)
	})
	step(t, "a release that does not come up is taken back, and what it stored stays", func(t *testing.T) {
		n := n.For(t)
		n.Run("systemd-run", "--unit=writer", "sh", "-c", `until grep -q -- -r3 /etc/kubernetes/manifests/kube-apiserver.yaml &&
			kubectl --kubeconfig=/etc/kubernetes/admin.conf create configmap meanwhile; do sleep 1; done`)
		wantRefusal(t, n, "the node is back on "+readRelease(t, next).Tag, "hyperkube", "node", "install", "/root/broken.tar.zst", "--timeout=30s")
		wantWorkerFollows(t, n, worker.For(t), "after-failure")
		wantText(t, "what the rejected release took", n.Shell("systemctl stop writer || true; journalctl --unit=writer"), "configmap/meanwhile created")
		n.Kubectl("get", "configmap", "meanwhile")
		wantRelease(t, n, next)
		wantConfigMaps(t, n, "before between")
		n.Shell("test $(systemctl is-enabled hyperkube-monitor) = masked; systemctl unmask hyperkube-monitor")
	})
	step(t, "a rollback keeps the cluster", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "rollback")
		wantRelease(t, n, old)
		wantConfigMaps(t, n, "before between")
		awaitWeb(n, url)
		if after := n.Shell(kept); after != keptBefore {
			t.Errorf("before:\n%s\nafter:\n%s", keptBefore, after)
		}
		n.Kubectl("create", "--validate=false", "--filename=/root/many.yaml")
	})
	step(t, "a rollback with its snapshot drops what came after", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "rollback", "--restore-snapshot")
		wantWorkerFollows(t, n, worker.For(t), "after-restore")
		wantRelease(t, n, next)
		wantConfigMaps(t, n, "before between")
	})
	step(t, "the monitor restarts a node whose upgrade was killed", func(t *testing.T) {
		n := n.For(t)
		n.Shell(`hyperkube node rollback &
			while systemctl is-active --quiet kubelet; do kill -0 $!; sleep 0.1; done; kill -KILL $!`)
		n.WriteFile("/etc/default/hyperkube-monitor", "DAEMON_ARGS=--interval=1s --grace=5s\n", 0o644)
		n.Run("systemctl", "restart", "hyperkube-monitor")
		wantRelease(t, n, next)
		wantConfigMaps(t, n, "before between")
	})
}

// previousMinor compiles the minor version before the default's, unless HYPERPACK_OLD_DIST names a release of it.
func previousMinor(t *testing.T) string {
	t.Helper()
	if old := os.Getenv("HYPERPACK_OLD_DIST"); old != "" {
		return old
	}
	return compiled(t, "kubernetes: "+tested(-1), "--only=bin,bundle")
}

func TestLongUpgradeFromThePreviousMinor(t *testing.T) {
	old := previousMinor(t)
	restoresFor(t, hyperkubeIn(dist(t)), hyperkubeIn(old))
	restoresFor(t, hyperkubeIn(old), hyperkubeIn(dist(t)))
	for _, mode := range []string{"pods", "units"} {
		t.Run(mode, func(t *testing.T) { upgradeAcrossMinors(t, old, dist(t), mode) })
	}
}

func upgradeAcrossMinors(t *testing.T, old, next, mode string) {
	n := nodeWithBundle(t, old)
	n.Copy(bundleIn(next), "/root/next.tar.zst")
	configureNode(n, controlPlane, "KUBE_MODE: "+mode)
	url := proveWorkloads(t, n)
	addConfigMap(n, "before")
	runs := func(dist string) {
		t.Helper()
		release := readRelease(t, dist)
		wantText(t, "the versions", n.Kubectl("version"), "Server Version: "+release.Version)
		wantText(t, "the Node", n.Kubectl("get", "nodes"), release.Version)
		wantText(t, "etcd's metrics", n.Shell("curl --silent 127.0.0.1:2381/metrics | grep ^etcd_server_version"), strings.TrimPrefix(release.Etcd, "v"))
		wantConfigMaps(t, n, "before")
		wantPinned(t, n, release)
		awaitWeb(n, url)
	}
	runs(old)
	n.Run("hyperkube", "node", "install", "/root/next.tar.zst")
	runs(next)
	addConfigMap(n, "dropped")
	wantRefusal(t, n, "--restore-snapshot", "hyperkube", "node", "rollback")
	wantRefusal(t, n, "the stored data is newer", "hyperkube", "node", "install", "/root/bundle.tar.zst")
	n.Run("hyperkube", "node", "rollback", "--restore-snapshot")
	runs(old)
}
