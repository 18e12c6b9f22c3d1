//go:build e2e

package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
)

// subject is the release that is tested, and the machines that it is tested on.
type subject struct {
	dist    string
	release *releaseinfo.Release
	system  testnode.System
	// containerd is the version that the nodes will run, such as v1.7.24.
	containerd string
}

// subjectIn gives a release that carries a runtime machines that have none.
func subjectIn(t *testing.T, dist string) subject {
	release, err := releaseinfo.Read(dist)
	must(t, err)
	platform, err := release.Platform(runtime.GOARCH)
	must(t, err)
	if platform.Runtime != nil {
		return subject{dist, release, testnode.Bare, platform.Runtime.Containerd}
	}
	debian, err := exec.Command("dpkg-query", "--admindir="+testnode.Containerd.Root(t)+"/var/lib/dpkg",
		"--show", "--showformat=${Version}", "containerd").Output()
	must(t, err)
	return subject{dist, release, testnode.Containerd, "v" + regexp.MustCompile(`^[\d.]+`).FindString(string(debian))}
}

// cluster is a control plane and a worker. Pods run on both.
type cluster struct{ master, worker *testnode.Node }

// startCluster does what the README says, with a mirror and any HARDENING as the only additions to the kube-envs.
func (s subject) startCluster(t *testing.T, images mirror) cluster {
	c := cluster{s.installedNode(t), s.installedNode(t)}
	testnode.Link(c.master, c.worker)
	mirrors := "KUBE_REGISTRY_MIRRORS: " + upstreamRegistry + "=" + images.serveOn(t, c.master)
	configure(c.master, "KUBERNETES_MASTER: true", mirrors, "KUBE_HARDENING: "+os.Getenv("HARDENING"))
	token := c.master.Run("hyperkube", "node", "token")
	configure(c.worker, "KUBERNETES_MASTER_NAME: "+c.master.IP, "KUBE_JOIN_TOKEN: "+token, mirrors)
	for _, n := range c.nodes() {
		c.master.Await("containerd://"+strings.TrimPrefix(s.containerd, "v"),
			"kubectl", "get", "node", n.Name, "--output=jsonpath={.status.nodeInfo.containerRuntimeVersion}")
		// Otherwise the first tests would spend their time limits on unpacking.
		for _, reference := range images.references {
			n.Run("hyperkube", "crictl", "pull", reference)
		}
	}
	return c
}

func (c cluster) nodes() []*testnode.Node { return []*testnode.Node{c.master, c.worker} }

func (s subject) installedNode(t *testing.T) *testnode.Node {
	n := testnode.Start(t, s.system)
	n.Copy(filepath.Join(s.dist, releaseinfo.BinDir(runtime.GOARCH), "hyperkube"), "/root/hyperkube")
	n.Copy(filepath.Join(s.dist, "hyperkube-linux-"+runtime.GOARCH+".tar.zst"), "/root/bundle.tar.zst")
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
