//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

// coreComponents returns the rows that upstream has a program of its own for, in Kubernetes or in etcd's server.
func coreComponents() []component.Component {
	return slices.DeleteFunc(component.All(), func(c component.Component) bool { return c.Bundled })
}

func TestBundledComponentsAreUpstreams(t *testing.T) {
	t.Parallel()
	checkBundled(t, dist(t))
}

const cniPlugins = "github.com/containernetworking/plugins"

func linkedVersion(release *releaseinfo.Release, module string) string {
	modules := release.Platforms[0].Modules
	at := slices.IndexFunc(modules, func(m releaseinfo.Module) bool { return m.Path == module })
	if at < 0 {
		return "a version of " + module + ", which the release does not list"
	}
	return modules[at].Version
}

// checkBundled runs each bundled component through its link, as far as its version.
func checkBundled(t *testing.T, dist string) {
	release := readRelease(t, dist)
	linked := func(module string) string { return linkedVersion(release, module) }
	cni := linked(cniPlugins)
	for line, want := range map[string]string{
		"coredns -version":                 "CoreDNS-" + release.Kubeadm.CoreDNS[1:] + "\n",
		"coredns -plugins":                 "kubernetes\n",
		"etcdctl version":                  "etcdctl version: " + release.Etcd[1:],
		"etcdutl version":                  "etcdutl version: " + release.Etcd[1:],
		"crictl --version":                 linked("sigs.k8s.io/cri-tools"),
		"metrics-server --help":            "--kubelet-certificate-authority",
		"local-path-provisioner --version": linked("github.com/rancher/local-path-provisioner"),
		"bridge":                           "CNI bridge plugin " + cni,
		"loopback":                         "CNI loopback plugin " + cni,
		"host-local":                       "CNI host-local plugin " + cni,
		"portmap":                          "CNI portmap plugin " + cni,
	} {
		words := strings.Fields(line)
		if !compile.CanBundle(words[0], release.Kubernetes) {
			continue
		}
		got := outcomeOf(t, nil, filepath.Join(filepath.Dir(hyperkubeIn(dist)), words[0]), words[1:]...)
		if got.Status != 0 || !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", line, got, want)
		}
	}
	// iproute2 has a bridge of its own.
	links := t.TempDir()
	run(t, hyperkubeIn(dist), "--make-symlinks", links)
	if made, err := os.ReadDir(links); err != nil || len(made) != len(coreComponents()) {
		t.Errorf("--make-symlinks made %v (%v)", made, err)
	}
}

// checkNodeTools uses the tools on a control plane that runs static pods, with no flag.
func checkNodeTools(t *testing.T, n *testnode.Node) {
	pods := outputOf(n, "hyperkube crictl pods")
	if wantText(t, "crictl", pods, "kube-apiserver-"+n.Name); strings.Contains(pods, "default endpoints") {
		t.Errorf("crictl had to guess: %s", pods)
	}
	wantText(t, "etcdctl", outputOf(n, "hyperkube etcdctl get /registry/namespaces/default --keys-only"), "/registry/namespaces/default")
	wantText(t, "etcdutl", outputOf(n, "hyperkube etcdctl snapshot save /root/db && hyperkube etcdutl snapshot status /root/db -w json"), `"totalKey"`)
	wantText(t, "etcdctl in etcd's image", outputOf(n, "hyperkube crictl exec $(hyperkube crictl ps -q --name '^etcd$' 2>/dev/null) etcdctl member list"), "started")
	wantText(t, "a plugin", outputOf(n, "CNI_COMMAND=VERSION "+component.CNIDir+"/bridge </dev/null"), "supportedVersions")
}

func outputOf(n *testnode.Node, script string) string { return n.Shell("{ " + script + "; } 2>&1") }
