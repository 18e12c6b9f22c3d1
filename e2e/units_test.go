//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/testkit/flagtest"
	"hyperpack/systemd"
)

// awkwardFlags gives a string flag every awkward value, in one word and in two, and ends with a
// value that lets the server run.
func awkwardFlags(flag, last string, seed uint64) []string {
	var words []string
	for _, value := range append(flagtest.Awkward(), flagtest.Random(rand.New(rand.NewPCG(seed, 0)), 80)...) {
		if words = append(words, flag+"="+value); !flaglist.IsFlag(value) {
			words = append(words, flag, value)
		}
	}
	return append(words, flag+"="+last)
}

// yamlList relies on Go's escapes being a subset of YAML's.
func yamlList(words []string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, fmt.Sprintf("%+q", word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// argvOf returns the command line of the one process with this name, as the kernel has it.
func argvOf(n *testnode.Node, name string) []string {
	// The kernel keeps 15 bytes of a process's name.
	pid := strings.TrimSpace(n.Await("", "pgrep", "--oldest", "--exact", name[:min(len(name), 15)]))
	return strings.Split(strings.TrimSuffix(n.Run("cat", "/proc/"+pid+"/cmdline"), "\x00"), "\x00")
}

func requireRun(t *testing.T, argv, want []string) {
	t.Helper()
	start := max(slices.Index(argv, want[0]), 0)
	if diff := cmp.Diff(want, argv[start:min(start+len(want), len(argv))]); diff != "" {
		t.Errorf("%s (-written +received):\n%s", argv[0], diff)
	}
}

// handMadeNode has the binary, its images and kubeadm's certificates, put there without `hyperkube node`.
func handMadeNode(t *testing.T, release string) *testnode.Node {
	n := testnode.New(t, testnode.Containerd)
	n.Copy(hyperkubeIn(dist(t)), "/usr/bin/hyperkube")
	n.Copy(filepath.Join(dist(t), "images-linux-"+runtime.GOARCH+".tar"), "/root/images.tar")
	for _, c := range component.Servers() {
		n.Copy(filepath.Join(release, "systemd", c.Unit()), component.UnitDir+"/"+c.Unit())
	}
	n.Boot()
	n.Run("hyperkube", "--make-symlinks", "/usr/bin")
	n.Await("", "ctr", "--namespace=k8s.io", "images", "import", "/root/images.tar")
	sandbox := regexp.MustCompile(`sandbox_image = "(.*)"`).FindStringSubmatch(n.Run("containerd", "config", "dump"))[1]
	built := readRelease(t, dist(t))
	n.Run("ctr", "--namespace=k8s.io", "images", "tag", "--force", built.Registry+"/pause:"+built.Tag, sandbox)
	for _, phase := range []string{"certs", "kubeconfig"} {
		n.Run("kubeadm", "init", "phase", phase, "all", "--kubernetes-version="+built.Kubernetes, "--apiserver-advertise-address="+n.IP)
	}
	// These phases bind no roles, so only the super-admin may do anything.
	n.Shell("cd /etc/kubernetes && cp super-admin.conf kube-proxy.conf && cp super-admin.conf admin.conf")
	return n
}

func TestUnitsAndStaticPods(t *testing.T) {
	t.Parallel()
	fromSpec := awkwardFlags("--leader-elect-resource-name", "kube-scheduler", 1)
	fromKubeEnv := awkwardFlags("--leader-elect-resource-namespace", "kube-system", 2)
	release := repack(t, fmt.Sprintf("images: {kube-proxy: {logFile: /var/log/kube-proxy.log}}\nargs:\n  kube-scheduler: %s\n  kube-proxy: [%s]\n",
		yamlList(fromSpec), testnode.ProxyArgs), "--only", "config")
	kubeEnv := func(mode string, n *testnode.Node) string {
		return testnode.KubeEnv("KUBERNETES_MASTER: true", "KUBE_MODE: "+mode, "NODE_IP: "+n.IP, "KUBE_SCHEDULER_ARGS: "+yamlList(fromKubeEnv))
	}
	node := handMadeNode(t, release)
	var units, pods []string
	for _, c := range component.Servers() {
		if units = append(units, c.Unit()); c.HasImage {
			pods = append(pods, c.Name)
		}
	}
	systemctl := func(n *testnode.Node, verb string, units ...string) {
		n.Run(append([]string{"systemctl", verb}, units...)...)
	}
	step := func(name string, test func(*testing.T, *testnode.Node)) {
		if !t.Run(name, func(t *testing.T) { test(t, node.For(t)) }) {
			t.FailNow()
		}
	}

	step("systemd-analyze is silent", func(t *testing.T, n *testnode.Node) {
		if output := n.Shell("systemd-analyze verify " + strings.Join(units, " ") + " 2>&1"); output != "" {
			t.Error(output)
		}
	})

	step("units wait for their configuration", func(t *testing.T, n *testnode.Node) {
		systemctl(n, "start", units...)
		if states, _ := n.Try(append([]string{"systemctl", "is-active"}, units...)...); strings.Count(states, "inactive") != len(units) {
			t.Errorf("their states are:\n%s", states)
		}
	})

	step("a command line keeps its words", func(t *testing.T, n *testnode.Node) {
		words := append(flagtest.Awkward(), flagtest.Random(rand.New(rand.NewPCG(3, 0)), 500)...)
		unit, err := systemd.Unit{Service: []systemd.Setting{
			systemd.Set("Type", "oneshot"), systemd.Environment("TEXT", strings.Join(words, "")),
			systemd.Exec("ExecStart", append([]string{"/bin/sh", "-c", `printf '%s\0' "$@" "$TEXT" >/root/words`, "sh"}, words...)),
		}}.Encode()
		must(t, err)
		n.WriteFile("/etc/systemd/system/words.service", string(unit), 0o644)
		systemctl(n, "start", "words.service")
		if diff := cmp.Diff(append(words, strings.Join(words, ""), ""), strings.Split(n.Run("cat", "/root/words"), "\x00")); diff != "" {
			t.Errorf("(-written +received):\n%s", diff)
		}
	})

	step("rendered units run a cluster", func(t *testing.T, n *testnode.Node) {
		n.WriteFile("/etc/kubernetes/config", "KUBE_LOG_LEVEL=--v=1\nDAEMON_ARGS=\n", 0o644)
		renderNode(t, release, kubeEnv("units", n), n.Root)
		systemctl(n, "start", units...)
		for _, c := range component.Servers() {
			n.Await("", "curl", "--fail", "--silent", "--insecure", c.Server.Health.URL(c.Server.Health.Live))
			if argv := argvOf(n, c.Name); argv[0] != "/usr/bin/"+c.Name || slices.Contains(argv, "--v=1") == (c.Name == component.Etcd) {
				t.Errorf("%s runs as %q", c.Name, argv)
			}
		}
		requireRun(t, argvOf(n, component.Scheduler), fromSpec)
		requireRun(t, argvOf(n, component.Scheduler), fromKubeEnv)
		n.Await("10.244.0.0/24", "kubectl", "get", "node", n.Name, "--output=jsonpath={.spec.podCIDR}")
		n.Await("KUBE-SERVICES", "iptables-save")
	})

	step("the release's unit runs with only the operator's file", func(t *testing.T, n *testnode.Node) {
		must(t, os.Remove(n.Path("/etc/kubernetes/args/kube-scheduler.env")))
		n.WriteFile("/etc/default/kube-scheduler", `DAEMON_ARGS="--v=3"`, 0o644)
		systemctl(n, "restart", component.Scheduler)
		requireRun(t, argvOf(n, component.Scheduler), append(slices.Clone(fromSpec), "--v=1", "--v=3"))
	})

	step("the API server accepts every manifest", func(t *testing.T, n *testnode.Node) {
		renderNode(t, release, kubeEnv("pods", n), n.Path("/root/rendered"))
		must(t, os.CopyFS(n.Path("/root/manifests"), os.DirFS(filepath.Join(release, "manifests"))))
		for _, dir := range []string{"/root/manifests", "/root/rendered" + component.ManifestDir} {
			// Admission waits for the namespace's ServiceAccount.
			if output := n.Await("", "kubectl", "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename", dir); strings.Count(output, "created") != len(pods) {
				t.Errorf("%s:\n%s", dir, output)
			}
		}
	})

	step("the release's static pods run the same cluster", func(t *testing.T, n *testnode.Node) {
		systemctl(n, "stop", pods...)
		// The scheduler's is the rendered one, which also has kube-env's flags.
		n.Shell("cp /root/rendered/etc/kubernetes/manifests/kube-scheduler.yaml /root/manifests && mv /root/manifests/* " + component.ManifestDir)
		for _, name := range pods {
			n.Await("True", "kubectl", "get", "--namespace=kube-system", "--request-timeout=10s", "pod", name+"-"+n.Name, `--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		}
		requireRun(t, argvOf(n, component.Scheduler), fromSpec)
		requireRun(t, argvOf(n, component.Scheduler), fromKubeEnv)
		requireRun(t, argvOf(n, component.Proxy), []string{"--hostname-override=" + n.Name})
		requireRun(t, argvOf(n, component.APIServer), []string{"--advertise-address=" + n.IP})
		n.Await("Using iptables Proxier", "cat", "/var/log/kube-proxy.log")

		systemctl(n, "start", component.Proxy)
		if state, _ := n.Try("systemctl", "is-active", component.Proxy); !strings.Contains(state, "inactive") {
			t.Errorf("beside its static pod, kube-proxy's unit is %s", state)
		}
	})
}
