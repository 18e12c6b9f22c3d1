//go:build e2e

package conformance

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
)

// cluster is a control plane and a worker. Pods run on both.
type cluster struct{ master, worker *testnode.Node }

// startCluster does what the README says, with a mirror as the only addition to the kube-envs.
func startCluster(t *testing.T, dist string, images mirror) cluster {
	c := cluster{installedNode(t, dist), installedNode(t, dist)}
	testnode.Link(c.master, c.worker)
	mirrors := "KUBE_REGISTRY_MIRRORS: " + upstreamRegistry + "=" + images.serveOn(t, c.master)
	configure(c.master, "KUBERNETES_MASTER: true", mirrors)
	token := c.master.Run("hyperkube", "node", "token")
	configure(c.worker, "KUBERNETES_MASTER_NAME: "+c.master.IP, "KUBE_JOIN_TOKEN: "+token, mirrors)
	// Otherwise the first tests would spend their time limits on unpacking.
	for _, n := range c.nodes() {
		for _, reference := range images.references {
			n.Run("hyperkube", "crictl", "pull", reference)
		}
	}
	return c
}

func (c cluster) nodes() []*testnode.Node { return []*testnode.Node{c.master, c.worker} }

func installedNode(t *testing.T, dist string) *testnode.Node {
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(filepath.Join(dist, releaseinfo.BinDir(runtime.GOARCH), "hyperkube"), "/root/hyperkube")
	n.Copy(filepath.Join(dist, "hyperkube-linux-"+runtime.GOARCH+".tar.zst"), "/root/bundle.tar.zst")
	n.Shell("cd /root; ./hyperkube node install bundle.tar.zst; rm hyperkube bundle.tar.zst")
	return n
}

func configure(n *testnode.Node, lines ...string) {
	n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o644)
	n.Run("hyperkube", "node", "configure", "--env", "/root/kube-env")
}

// keepJournals saves what each node has logged, since the nodes go with the test.
func (c cluster) keepJournals(t *testing.T, folder string) {
	for _, n := range c.nodes() {
		journal := n.Run("journalctl", "--no-hostname", "--output=short-precise")
		must(t, os.WriteFile(filepath.Join(folder, n.Name+".journal"), []byte(journal), 0o644))
	}
}
