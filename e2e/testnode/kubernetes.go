//go:build e2e

package testnode

import (
	"bytes"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/internal/lib/fstree"
)

// containerdConfig is Debian's, for a host that may not lower a process's OOM score.
const containerdConfig = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
  restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "/etc/cni/net.d"
`

// The flags that a test node needs and a real one does not: its host may have cgroup v1 and a nearly
// full disk, and the size of the conntrack table is not a container's to set.
const (
	KubeletArgs = "--fail-cgroupv1=false --cgroup-driver=cgroupfs --eviction-hard=nodefs.available<1Mi --image-gc-high-threshold=100"
	ProxyArgs   = "--conntrack-max-per-core=0"
)

// KubeEnv returns a kube-env of the given `KEY: value` lines, and the flags that a test node needs.
func KubeEnv(lines ...string) string {
	return strings.Join(lines, "\n") + "\nKUBELET_ARGS: '" + KubeletArgs + "'\nKUBE_PROXY_ARGS: '" + ProxyArgs + "'\n"
}

// WriteKubeEnv gives the node the KubeEnv of these lines.
func (n *Node) WriteKubeEnv(lines ...string) {
	n.t.Helper()
	n.WriteFile("/etc/kubernetes/kube-env", KubeEnv(lines...), 0o600)
}

// Kubectl runs `hyperkube kubectl`, which must succeed, as the cluster's administrator.
func (n *Node) Kubectl(args ...string) string {
	n.t.Helper()
	return n.Run(append([]string{"hyperkube", "kubectl"}, args...)...)
}

// AwaitReady waits until the cluster of the control-plane node n reports the member as Ready.
func (n *Node) AwaitReady(member *Node) {
	n.t.Helper()
	n.Await("True", "hyperkube", "kubectl", "get", "node", member.Name, "--request-timeout=10s",
		`--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
}

// The workload is a busybox that prints WorkloadGreeting, then serves it over HTTP on port 8080.
const (
	WorkloadImage    = "example.test/workload:1"
	WorkloadGreeting = "hello from the workload"
)

// WorkloadArchive returns the path of a docker archive of the workload.
func WorkloadArchive(t testing.TB) string {
	t.Helper()
	busybox, err := fstree.FromFile(filepath.Join(Containerd.Root(t), "usr/bin/busybox"))
	check(t, err)
	tree, err := fstree.New(
		fstree.File("bin/busybox", 0o755, busybox), fstree.Symlink("bin/sh", "busybox"),
		fstree.File("www/index.html", 0o644, fstree.Text(WorkloadGreeting+"\n")))
	check(t, err)
	var files bytes.Buffer
	check(t, fstree.WriteTar(&files, tree.Entries(), time.Unix(0, 0)))
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return fstree.Bytes(files.Bytes()).Open() })
	check(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env: []string{"PATH=/bin"}, StopSignal: "SIGKILL",
			Cmd: []string{"sh", "-c", "busybox cat /www/index.html; exec busybox httpd -f -p 8080 -h /www"},
		},
	})
	check(t, err)
	image, err = mutate.AppendLayers(image, layer)
	check(t, err)
	tag, err := name.NewTag(WorkloadImage)
	check(t, err)
	path := filepath.Join(t.TempDir(), "workload.tar")
	check(t, tarball.WriteToFile(path, tag, image))
	return path
}

// LoadWorkload imports the workload's image into the node's containerd.
func (n *Node) LoadWorkload() {
	n.t.Helper()
	n.Copy(WorkloadArchive(n.t), "/root/workload.tar")
	n.Await("", "ctr", "--namespace=k8s.io", "images", "import", "/root/workload.tar")
}
