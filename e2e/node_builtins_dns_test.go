//go:build e2e

package e2e

import (
	"fmt"
	"os"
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

const carriedCoreDNS = "example.test/coredns/coredns:v1.14.6"

// carriedCoreDNSSpec returns a spec with an image whose entry point is the CoreDNS in a release's binary.
func carriedCoreDNSSpec(t *testing.T, dist string) string {
	dir := t.TempDir()
	program, err := fstree.FromFile(hyperkubeIn(dist))
	must(t, err)
	tree, err := fstree.New(fstree.File("hyperkube", 0o755, program))
	must(t, err)
	files, err := os.Create(filepath.Join(dir, "layer.tar"))
	must(t, err)
	must(t, fstree.WriteTar(files, tree.Entries(), time.Unix(0, 0)))
	must(t, files.Close())
	layer, err := tarball.LayerFromFile(files.Name(), tarball.WithCompressedCaching)
	must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/hyperkube", "coredns"}},
	})
	must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	must(t, err)
	tag, err := name.NewTag(carriedCoreDNS)
	must(t, err)
	must(t, tarball.WriteToFile(filepath.Join(dir, "coredns.tar"), tag, image))
	return fmt.Sprintf("extraImages: ['docker-archive:%s/coredns.tar']\n", dir)
}

// A resolver asks twice before it gives up.
const keepAskingDNS = `ask() { busybox nslookup -timeout=3 -type=a printer.site.test 10.96.0.10 | grep -q 192.0.2.200; }
while sleep 0.5; do if ask || ask; then echo answered; else echo lost; fi; done >/root/dns.log`

func TestLongKubeadmsCoreDNSIsReplacedWithoutLosingDNS(t *testing.T) {
	t.Parallel()
	checkout, dir := released(t), t.TempDir()
	spec, old := carriedCoreDNSSpec(t, checkout+"/dist"), filepath.Join(dir, "dist")
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte(spec), 0o644))
	run(t, checkout+"/build/hyperpack", "build", "-f", dir+"/hyperpack.yaml", "-o", old, "--prebuilt", checkout+"/dist/bin", "--only=bin,bundle")
	next := repack(t, spec+"revision: 2\n", "--only=bundle")

	n := nodeWithBundle(t, old)
	// kubeadm's Corefile does not start without a resolver. This one need not answer.
	n.WriteFile("/etc/resolv.conf", "nameserver "+n.IP+"\n", 0o644)
	configureNode(n, wholeCluster, "KUBE_BUILTINS: none")
	corefile := n.Kubectl("-n", "kube-system", "get", "configmap", "coredns", "--output=jsonpath={.data.Corefile}")
	corefile += "\nsite.test:53 {\n hosts {\n 192.0.2.200 printer.site.test\n }\n}\n"
	n.Kubectl("-n", "kube-system", "patch", "configmap", "coredns", "--patch", fmt.Sprintf(`{"data":{"Corefile":%q}}`, corefile))
	n.Kubectl("-n", "kube-system", "delete", "pods", "--selector=k8s-app=kube-dns")
	ask := []string{"busybox", "nslookup", "-type=a", "printer.site.test", "10.96.0.10"}
	n.Await("192.0.2.200", ask...)
	n.WriteFile("/root/ask.sh", keepAskingDNS, 0o644)
	n.Run("systemd-run", "--unit=ask", "sh", "/root/ask.sh")
	workloads := []string{"hyperkube", "kubectl", "-n", "kube-system", "get", "deployments,daemonsets", "--output=name"}

	step(t, "the upgrade moves DNS to the built-in, with the operator's Corefile", func(t *testing.T) {
		n := n.For(t)
		n.Copy(bundleIn(next), "/root/next.tar.zst")
		t.Log(n.Shell("hyperkube node install /root/next.tar.zst 2>&1"))
		if got := n.Run(workloads...); got != "daemonset.apps/hyperkube-dns" {
			t.Errorf("the cluster runs %q", got)
		}
		n.Await("<>", "kubectl", "-n", "kube-system", "get", "pods", "--selector=pod-template-hash", "--output=jsonpath=<{.items[*].metadata.name}>")
		awaitVerification(n)
		n.Await("192.0.2.200", ask...)
		n.Run("systemctl", "stop", "ask")
		log := n.Run("cat", "/root/dns.log")
		answered, lost := strings.Count(log, "answered"), strings.Count(log, "lost")
		if t.Logf("%d queries were answered", answered); lost > 0 || answered == 0 {
			t.Errorf("%d queries were lost", lost)
		}
		n.Run("hyperkube", "node", "status")
	})
	step(t, "a rollback brings kubeadm's back", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "rollback")
		n.Await("deployment.apps/coredns", workloads...)
		n.Await("10.96.0.1\n", "sh", "-c", "busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.96.0.10; echo .")
	})
}
