//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const stamperConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
profiles:
  - plugins:
      bind: {enabled: [{name: Stamper}], disabled: [{name: DefaultBinder}]}
`

// TestPrograms builds testdata/programs: a scheduler with a plugin, a linked program and a separate one.
func TestPrograms(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/programs")))
	run(t, "cp", "../hyperpack.lock", dir)
	spec, output := filepath.Join(dir, "hyperpack.yaml"), filepath.Join(dir, "dist")
	build := []string{"build", "-f", spec, "-o", output, "--only", "bin,bundle,sbom,image/hello"}
	run(t, hyperpack(t), build...)
	release := readRelease(t, output)
	const greeting = `hello ["a b"]; child of v1.2.3 of the test (<nil>); 0 flags; pprof ""`

	t.Run("the release says what it holds", func(t *testing.T) {
		run(t, hyperpack(t), "verify", output)
		wantText(t, "the version", run(t, hyperkubeIn(output), "version"), "program hello: example.test/hello@h1:")
		wantText(t, "hello", run(t, hyperkubeIn(output), "hello", "a b"), greeting)
		wantText(t, "alone", run(t, hyperkubeIn(output), "alone", "a b"), `alone ["a b"]`)
	})
	t.Run("flags are checked against the replacement", func(t *testing.T) {
		text, err := os.ReadFile(spec)
		must(t, err)
		must(t, os.WriteFile(spec, []byte(strings.Replace(string(text), "--stamp", "--stomp", 1)), 0o644))
		out, err := exec.Command(hyperpack(t), build...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), "did you mean --stamp?") {
			t.Errorf("%v\n%s", err, out)
		}
	})

	n := nodeWithBundle(t, output)
	n.WriteFile("/etc/kubernetes/stamper.yaml", stamperConfig, 0o644)
	configureNode(n, controlPlane, "KUBE_SCHEDULER_ARGS: --config=/etc/kubernetes/stamper.yaml")
	n.Await("", "hyperkube", "kubectl", "get", "serviceaccount", "default")
	pods := map[string]string{"hello": greeting, "alone": `alone ["a b"]`}
	for name := range pods {
		n.Kubectl("run", name, "--restart=Never", "--image="+release.Registry+"/"+name+":"+release.Tag, "--", "a b")
	}
	for name, want := range pods {
		n.Await(want, "hyperkube", "kubectl", "logs", name)
		wantText(t, "the stamp on "+name, n.Kubectl("get", "pod", name, "--output=jsonpath={.metadata.annotations.stamp}"), "placed-by-the-plugin")
		wantText(t, name+" on the host", n.Run("hyperkube", name, "a b"), want)
	}
	t.Run("the bundled tools find the node", func(t *testing.T) { checkNodeTools(t, n.For(t)) })
	if links := n.Shell("ls /usr/bin | grep -x -e hello -e alone -e coredns -e etcdctl || true"); links != "" {
		t.Errorf("/usr/bin has %s, a name that another package may own", links)
	}
}

func BenchmarkPrograms(b *testing.B) {
	dir := b.TempDir()
	must(b, os.CopyFS(dir, os.DirFS("testdata/programs")))
	run(b, "cp", "../hyperpack.lock", dir)
	build := func() { run(b, "env", "--chdir", dir, hyperpack(b), "build") }
	build()
	loneRow("a release with three programs again, with nothing changed", "s", medianOf(5, func() float64 { return seconds(build) }), "at most 1")
}
