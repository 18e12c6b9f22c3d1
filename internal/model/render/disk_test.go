package render

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func apply(t *testing.T, root, env string) *Changes {
	t.Helper()
	changes, err := mustPlan(t, testRelease(), env).Changes(root)
	if err == nil {
		err = changes.Apply(root)
	}
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWhatChangedIsTouched(t *testing.T) {
	root := t.TempDir()
	operators := []string{"etc/default/kubelet", "etc/kubernetes/manifests/addon-mine.yaml", "etc/kubernetes/manifests/etcd.yaml"}
	for _, name := range operators {
		write(t, filepath.Join(root, name), "mine")
	}
	for _, step := range []struct{ env, written, removed string }{
		{worker + "KUBE_ADDONS: logging", "kubelet.env addon-logging.yaml kube-proxy.yaml config.yaml", ""},
		{worker + "KUBE_ADDONS: logging", "", ""},
		{worker + "KUBE_PROXY_ARGS: --v=2", "kube-proxy.yaml", "addon-logging.yaml"},
		{worker + "KUBE_MODE: units", "kube-proxy.env", "kube-proxy.yaml"},
		{"KUBE_MODE: kubeadm", "", "config.yaml kube-proxy.env"},
	} {
		changes := apply(t, root, step.env)
		if written, removed := baseNames(changes.Write), baseNames(changes.Remove); written != step.written || removed != step.removed {
			t.Errorf("%q: wrote %q and removed %q, want %q and %q", step.env, written, removed, step.written, step.removed)
		}
	}
	if _, err := mustPlan(t, testRelease(), controlPlane).Changes(root); err == nil || !strings.Contains(err.Error(), "etcd.yaml was not generated") {
		t.Errorf("got %v, want a refusal to overwrite", err)
	}
	for _, name := range operators {
		if data, err := os.ReadFile(filepath.Join(root, name)); string(data) != "mine" {
			t.Errorf("%s now holds %q, error %v", name, data, err)
		}
	}
}

func TestLinksStayInsideTheRoot(t *testing.T) {
	outside := t.TempDir()
	root := filepath.Join(outside, "root")
	write(t, filepath.Join(root, "var/lib/keep"), "")
	for link, target := range map[string]string{"var/lib/kubelet": outside + "/disk", "etc": "../../moved"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	apply(t, root, worker)
	for _, name := range []string{outside + "/disk/config.yaml", "moved/kubernetes/args/kubelet.env"} {
		if info, err := os.Stat(filepath.Join(root, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, error %v", name, info, err)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("beside the root there is now %v", entries)
	}

	loop := t.TempDir()
	if err := os.Symlink("/etc", filepath.Join(loop, "etc")); err != nil {
		t.Fatal(err)
	}
	if _, err := mustPlan(t, testRelease(), worker).Changes(loop); err == nil || !strings.Contains(err.Error(), "too many levels") {
		t.Errorf("got %v", err)
	}
}
