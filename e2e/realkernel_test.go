//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
	"hyperpack/e2e/testvm"
)

// bundleRecipe returns the manual's commands for a node with the host's runtime: the install, and what follows it.
func bundleRecipe(t *testing.T) (install, setUp string) {
	page, err := os.ReadFile("../docs/operator/nodes.md")
	must(t, err)
	recipe := regexp.MustCompile("```sh\n(.* node install .*)\n([^`]* node configure [^`]*)```").FindSubmatch(page)
	if recipe == nil {
		t.Fatal("docs/operator/nodes.md has no block of commands that starts with `node install` and goes on to `node configure`")
	}
	return string(recipe[1]), string(recipe[2])
}

// realMachine takes one emulated machine through its life. Until a power cut, it runs nothing that syncs but the
// command under test.
type realMachine struct {
	*testvm.Machine
	t     *testing.T
	start time.Time
}

const (
	adminKubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf "
	// identity sums what a node must never make anew.
	identity = "cd /etc/kubernetes; sha256sum kube-env admin.conf pki/*.crt pki/*.key"
)

func TestLongRealKernel(t *testing.T) {
	install, setUp := bundleRecipe(t)
	first, next := dist(t), repack(t, "revision: 2\n", "--only", "bundle")
	web := filepath.Join(t.TempDir(), "web.yaml")
	must(t, os.WriteFile(web, fmt.Appendf(nil, webManifest, "web", testvm.Name, testnode.WorkloadImage), 0o644))
	files := map[string]string{
		"/root/next.tar.zst": bundleIn(next), "/root/web.yaml": web, "/root/workload.tar": testnode.WorkloadArchive(t),
	}
	for _, path := range []string{hyperkubeIn(first), bundleIn(first)} {
		files["/root/"+filepath.Base(path)] = path
	}
	m := realMachine{Machine: testvm.New(t, files), t: t, start: time.Now()}

	m.step("boot", func() {
		m.Boot()
		m.Await("", "systemctl is-active containerd")
		wantText(t, "the kernel and its cgroups", m.Shell("uname -r; stat -fc %T /sys/fs/cgroup"), "deb13", "cgroup2fs")
	})
	m.step("install", func() { t.Log(m.Shell(install)) })
	m.cutPower("the install")
	m.step("look at the installed release", func() {
		m.wantBinary()
		wantText(t, "the unit that waits for a kube-env",
			m.Shell("systemctl is-system-running --wait || true; systemctl show --property=SubState hyperkube-configure.path"),
			"SubState=waiting")
		// Whether the images hold what they should is shown by running them.
		m.Shell("hyperkube node load-images workload.tar")
	})

	var before string
	m.step("set up", func() {
		output := m.Shell(setUp)
		t.Log(output)
		if !regexp.MustCompile(`(?m)^` + testvm.Name + ` +Ready `).MatchString(output) {
			t.Error("the recipe does not end with a Ready node")
		}
		m.wantNoRestarts()
		wantText(t, "the API server's cgroup", m.Shell("cat /proc/$(pgrep --oldest --exact kube-apiserver)/cgroup"),
			"0::/kubepods.slice/", ".scope")
		before = m.Shell(identity)
		m.Shell(adminKubectl + "create configmap kept --from-literal=key=value")
	})
	m.cutPower("the first set-up")
	m.step("come back", func() {
		m.wantWhole(first, before)
		m.Shell(adminKubectl + "apply --filename web.yaml")
		m.awaitWeb()
	})

	m.step("upgrade", func() { t.Log(m.Shell("hyperkube node install next.tar.zst")) })
	m.cutPower("the upgrade")
	m.step("come back", func() {
		m.wantWhole(next, before)
		m.awaitWeb()
		m.Shell("cmp /usr/lib/hyperkube.previous/hyperkube /usr/bin/hyperkube; hyperkube node check")
	})
}

func (m realMachine) step(name string, work func()) {
	m.t.Helper()
	began, failedBefore := time.Now(), m.t.Failed()
	m.t.Logf("at %s: %s ...", time.Since(m.start).Round(time.Second), name)
	work()
	m.t.Logf("%s took %s", name, time.Since(began).Round(time.Second))
	// The test goes on, and the next power cut would take the journal.
	if m.t.Failed() && !failedBefore {
		m.LogState()
	}
}

// cutPower also shows, with a file of its own, that the cut lost what was not synced.
func (m realMachine) cutPower(after string) {
	m.t.Helper()
	m.step("cut the power after "+after+", and boot", func() {
		m.Shell("echo lost >>unsynced")
		m.PowerCut()
		m.Boot()
		if _, err := m.Try("! grep lost unsynced"); err != nil {
			m.t.Errorf("an unsynced write outlived the power cut: %v", err)
		}
	})
}

// wantBinary requires the one binary that both releases have.
func (m realMachine) wantBinary() {
	m.t.Helper()
	want, _, _ := strings.Cut(run(m.t, "cksum", hyperkubeIn(dist(m.t))), " ")
	wantText(m.t, "the installed binary's checksum", m.Shell("cksum /usr/bin/kubelet"), want+" ")
}

// wantNoRestarts requires that each server has been started once since the machine booted.
func (m realMachine) wantNoRestarts() {
	m.t.Helper()
	want := map[string]int{
		"kubelet": 1, "etcd": 1, "kube-apiserver": 1, "kube-controller-manager": 1, "kube-scheduler": 1, "kube-proxy": 1,
	}
	log := m.Shell("journalctl --boot --output=cat --unit=containerd --unit=kubelet | grep -e ^Started -e CreateContainer")
	got := map[string]int{"kubelet": strings.Count(log, "Started kubelet.service")}
	for _, match := range regexp.MustCompile(`(?i)name:\W*([\w-]+).* returns container id`).FindAllStringSubmatch(log, -1) {
		if want[match[1]] > 0 {
			got[match[1]]++
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		m.t.Errorf("starts of each server (-want +got):\n%s", diff)
	}
}

// wantWhole waits, without touching the node, until it runs this release with its former identity and objects.
func (m realMachine) wantWhole(dist, identityBefore string) {
	m.t.Helper()
	tag := readRelease(m.t, dist).Tag
	m.Await("", "systemctl is-active hyperkube-configure.service")
	m.Await(`"release": "`+tag+`"`, "hyperkube node status --json")
	m.wantBinary()
	m.Shell("grep -F :" + tag + " /etc/kubernetes/manifests/kube-apiserver.yaml")
	if diff := cmp.Diff(identityBefore, m.Shell(identity)); diff != "" {
		m.t.Errorf("the node's identity (-before +after):\n%s", diff)
	}
	wantText(m.t, "the ConfigMap", m.Shell(adminKubectl+"get configmap kept --output=jsonpath={.data.key}"), "value")
}

func (m realMachine) awaitWeb() {
	m.t.Helper()
	address := m.Shell(adminKubectl + "get service web --output=jsonpath={.spec.clusterIP}")
	m.Await(testnode.WorkloadGreeting, "curl --silent --show-error --max-time 5 http://"+address)
}
