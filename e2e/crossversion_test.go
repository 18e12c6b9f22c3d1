//go:build e2e

package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/diff"
)

// releasedCommit is the version that users have.
const releasedCommit = "cbcbf06e3e460cac86a1f939d73be3fd5b3b4e80"

// buildReleased builds the commit $0 of this repository in the folder $1, as its README says. Its go command leaves
// out the debug information that its link strips, as ours does, so that Kubernetes is not compiled again.
const buildReleased = `
rm -rf "$1.new"; mkdir -p "$1.new/wrapper"
git -C .. archive --output="$1.new/source.tar" "$0"
cd "$1.new"; tar -xf source.tar; rm source.tar
printf '#!/bin/sh\nGOFLAGS="$GOFLAGS -gcflags=all=-dwarf=false" exec "$REAL_GO" "$@"\n' >wrapper/go
chmod +x wrapper/go
REAL_GO=$(command -v go) PATH=$PWD/wrapper:$PATH MAKEFLAGS= make release VERSION="$0"
mv "$1.new" "$1"`

// released returns a checkout of the released commit, with its build/hyperpack, hyperpack.lock and dist/.
// It is kept in the user's cache.
func released(t testing.TB) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "hyperpack-released", releasedCommit)
	if _, err := os.Stat(dir); err != nil {
		run(t, "sh", "-ec", buildReleased, releasedCommit, dir)
	}
	return dir
}

func TestLongCrossVersion(t *testing.T) {
	testnode.Require(t, "git", "make")
	checkout := released(t)
	old := filepath.Join(checkout, "dist")
	if readRelease(t, old).Platforms[0].BinarySHA256 == readRelease(t, dist(t)).Platforms[0].BinarySHA256 {
		t.Fatal("this checkout's hyperkube is the released one, so there is nothing to cross")
	}
	for name, test := range map[string]func(*testing.T){
		"verify":  func(t *testing.T) { wantText(t, "the result", run(t, hyperpack(t), "verify", old), "is whole") },
		"diff":    func(t *testing.T) { diffsReleased(t, old) },
		"render":  func(t *testing.T) { rendersReleased(t, checkout) },
		"repack":  func(t *testing.T) { repacksReleased(t, checkout) },
		"upgrade": func(t *testing.T) { upgradesReleased(t, old) },
		"join":    func(t *testing.T) { releasedWorkerJoins(t, old) },
		"balance": func(t *testing.T) { newWorkerJoinsReleased(t, old) },
		"back":    func(t *testing.T) { balancedWorkerGoesBack(t, old) },
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func diffsReleased(t *testing.T, old string) {
	between := func(a, b string) (report diff.Report) {
		must(t, json.Unmarshal([]byte(run(t, hyperpack(t), "diff", a, b, "--json")), &report))
		if len(report.NotCompared) > 0 {
			t.Errorf("not compared: %q", report.NotCompared)
		}
		return report
	}
	if same := between(old, old); len(same.Images)+len(same.Packages)+len(same.Flags)+len(same.Files) > 0 {
		t.Errorf("the release differs from itself: %+v", same)
	}
	images := between(old, dist(t)).Images
	if !slices.ContainsFunc(images, func(c diff.Change) bool { return strings.Contains(c.Name, "kube-apiserver") }) {
		t.Errorf("the API server's image is not among the changed ones: %+v", images)
	}
}

// rendersReleased requires every file that the released hyperpack renders, with every flag and image in it: the old
// binary is what will read them.
func rendersReleased(t *testing.T, checkout string) {
	old := filepath.Join(checkout, "dist")
	for _, kubeEnv := range []string{wholeCluster, wholeCluster + "\nKUBE_MODE: units", "KUBERNETES_MASTER_NAME: 192.0.2.1"} {
		theirs, ours, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "kube-env")
		must(t, os.WriteFile(file, []byte(kubeEnv+"\n"), 0o600))
		run(t, filepath.Join(checkout, "build/hyperpack"), "render", old, "--env", file, "--root", theirs)
		run(t, hyperpack(t), "render", old, "--env", file, "--root", ours)
		compared := 0
		must(t, fs.WalkDir(os.DirFS(theirs), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			wanted := flagsAndImages.FindAllString(run(t, "cat", filepath.Join(theirs, name)), -1)
			compared += len(wanted)
			wantText(t, name, run(t, "cat", filepath.Join(ours, name)), wanted...)
			return nil
		}))
		if compared < 5 {
			t.Errorf("for %q, only %d flags and images were compared", kubeEnv, compared)
		}
	}
}

var flagsAndImages = regexp.MustCompile(`--[a-z][\w-]+=|image: \S+`)

func repacksReleased(t *testing.T, checkout string) {
	dir, old := t.TempDir(), readRelease(t, filepath.Join(checkout, "dist"))
	run(t, "cp", filepath.Join(checkout, "hyperpack.lock"), dir)
	run(t, "env", "--chdir", dir, hyperpack(t), "build", "--prebuilt", filepath.Join(checkout, "dist/bin"))
	run(t, hyperpack(t), "verify", dir+"/dist")
	repacked := readRelease(t, dir+"/dist")
	inputs := func(r *releaseinfo.Release) []any {
		return []any{r.Tag, r.Created, r.Components, r.Platforms[0].BinarySHA256, r.Platforms[0].Packages}
	}
	if difference := cmp.Diff(inputs(old), inputs(repacked)); difference != "" {
		t.Errorf("from the same lock and programs (-released +repacked):\n%s", difference)
	}
	for _, file := range old.Files {
		if _, err := os.Lstat(filepath.Join(dir, "dist", file.Path)); err != nil && !strings.HasPrefix(file.Path, "oci/blobs/") {
			t.Errorf("the repacked release lacks %s", file.Path)
		}
	}
}

// pair is a control plane and a worker, which runs the workload.
type pair struct {
	master, worker *testnode.Node
	url            string
}

func newPair(t *testing.T, masterDist, workerDist string, lines ...string) pair {
	p := pair{master: nodeWithBundle(t, masterDist), worker: nodeWithBundle(t, workerDist)}
	testnode.Link(p.master, p.worker)
	configureNode(p.master, append(lines, wholeCluster)...)
	token := p.master.Run("hyperkube", "node", "token")
	configureNode(p.worker, "KUBERNETES_MASTER_NAME: "+p.master.IP, "KUBE_JOIN_TOKEN: "+token)
	p.master.AwaitReady(p.worker)
	addPodRoutes(p.master, p.worker)
	p.url = deployWeb(p.master, p.worker)
	return p
}

func (p pair) in(t *testing.T) pair { return pair{p.master.For(t), p.worker.For(t), p.url} }

// want requires that each node runs its release, and that the worker still follows the cluster: it starts a new pod,
// and both nodes route the Service to it.
func (p pair) want(t *testing.T, masterDist, workerDist string) {
	t.Helper()
	wantRunning(t, p.master, masterDist, "kubelet", "kube-proxy", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
	wantRunning(t, p.worker, workerDist, "kubelet", "kube-proxy")
	web := "deployment/web-" + p.worker.Name
	p.master.Kubectl("rollout", "restart", web)
	p.master.Kubectl("rollout", "status", "--timeout=4m", web)
	awaitWeb(p.master, p.url)
	awaitWeb(p.worker, p.url)
}

// wantRunning requires a healthy node on this release, where these servers are processes of its binary.
func wantRunning(t *testing.T, n *testnode.Node, dist string, servers ...string) {
	t.Helper()
	wantText(t, "the status", n.Await("", "hyperkube", "node", "status", "--json"), `"release": "`+readRelease(t, dist).Tag+`"`)
	sum, _, _ := strings.Cut(run(t, "cksum", hyperkubeIn(dist)), " ")
	for _, name := range servers {
		wantText(t, "the checksum of "+n.Name+"'s "+name, n.Run("cksum", "/proc/"+serverPID(t, n, name)+"/exe"), sum+" ")
	}
}

func upgradesReleased(t *testing.T, old string) {
	// Both flags pass every check, and then keep their server from starting.
	const brokenSpec = `revision: 3
args: {kube-apiserver: [--audit-policy-file=/etc/hostname], kube-proxy: [--nodeport-addresses=nowhere]}`
	next, broken := repack(t, "revision: 2", "--only=bin,bundle"), repack(t, brokenSpec, "--only=bundle")
	cluster := newPair(t, old, old)
	for _, n := range []*testnode.Node{cluster.master, cluster.worker} {
		n.Copy(bundleIn(next), "/root/next.tar.zst")
		n.Copy(bundleIn(broken), "/root/broken.tar.zst")
	}
	addConfigMap(cluster.master, "before")
	cluster.master.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=value")
	const objects = `kubectl get nodes,deployments,services,secrets --output=jsonpath='{.items[*].metadata.uid} {.items[*].data}'
		sha256sum /etc/kubernetes/pki/ca.* /etc/kubernetes/pki/sa.*`
	objectsBefore := cluster.master.Shell(objects)
	wantObjects := func(t *testing.T, configMaps string) {
		t.Helper()
		wantConfigMaps(t, cluster.master.For(t), configMaps)
		if difference := cmp.Diff(objectsBefore, cluster.master.For(t).Shell(objects)); difference != "" {
			t.Errorf("the cluster's objects and authority (-before +now):\n%s", difference)
		}
	}

	step(t, "both go back by themselves from a broken release", func(t *testing.T) {
		p := cluster.in(t)
		for _, n := range []*testnode.Node{p.master, p.worker} {
			wantRefusal(t, n, "the node is back on "+readRelease(t, old).Tag,
				"hyperkube", "node", "install", "/root/broken.tar.zst", "--timeout=20s")
		}
		wantObjects(t, "before")
		p.want(t, old, old)
	})
	step(t, "the released installer upgrades both", func(t *testing.T) {
		p := cluster.in(t)
		p.master.Run("hyperkube", "node", "install", "/root/next.tar.zst")
		p.want(t, next, old)
		p.worker.Run("hyperkube", "node", "install", "/root/next.tar.zst")
		p.want(t, next, next)
		wantObjects(t, "before")
		addConfigMap(p.master, "between")
		if on := p.master.Kubectl("get", "daemonsets,deployments", "--namespace=kube-system", "--output=name"); on != "" {
			t.Errorf("the upgrade turned on %s", on)
		}
		wantText(t, "the findings", p.master.Run("hyperkube", "node", "check"), "could also turn on dns, network, policy, storage, metrics")
	})
	step(t, "both are rolled back by hand", func(t *testing.T) {
		p := cluster.in(t)
		p.worker.Run("hyperkube", "node", "rollback")
		p.master.Run("hyperkube", "node", "rollback")
		p.want(t, old, old)
		wantObjects(t, "before between")
	})
	step(t, "upgraded again, the cluster gains the built-ins by one key", func(t *testing.T) {
		p := cluster.in(t)
		for _, n := range []*testnode.Node{p.master, p.worker} {
			n.Run("hyperkube", "node", "install", "/root/next.tar.zst")
			n.Shell("ip route show | awk '/^10.244.* via /{print $1}' | xargs -rn1 ip route delete")
		}
		configureNode(p.master, wholeCluster, "KUBE_BUILTINS: all")
		// The worker's monitor notices.
		deployWeb(p.master, p.master)
		p.master.Await(testnode.WorkloadGreeting, fetchFrom("deployment/web-"+p.worker.Name, "web-"+p.master.Name)...)
		p.master.Await(p.worker.Name, "kubectl", "top", "node", p.worker.Name)
		wantRefusal(t, p.master, "KUBE_BUILTINS: none", "hyperkube", "node", "rollback")
	})
}

func releasedWorkerJoins(t *testing.T, old string) {
	newPair(t, dist(t), old).want(t, dist(t), old)
}
