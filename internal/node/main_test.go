package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/treetest"
)

// Every command here that gets past its usage has a --root, so none touches this machine.
func wantRun(t *testing.T, status int, printed string, arguments ...string) {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(t.Context(), arguments, strings.NewReader(""), &stdout, &stderr)
	stream := &stdout
	if status != 0 {
		stream = &stderr
	}
	if got != status || !strings.Contains(stream.String(), printed) {
		t.Errorf("%q: status %d, want %d and %q\nstdout: %s\nstderr: %s", arguments, got, status, printed, &stdout, &stderr)
	}
}

func write(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func bundleOf(t *testing.T, version string) string {
	return write(t, treetest.Bundle(t, treetest.Release(version)))
}

func TestEveryHelpHasAnExample(t *testing.T) {
	for _, command := range []string{"check", "configure", "export", "install", "kubeconfig", "load-images", "monitor", "remove", "report", "reset", "rollback", "rollout", "rotate", "status", "token", "uninstall"} {
		wantRun(t, 0, "\n  "+command+" ", "--help")
		wantRun(t, 0, "Examples:\n", command, "--help")
		wantRun(t, 0, "Usage:\n  hyperkube node "+command, command, "--help")
	}
}

func TestWrongUsageIsStatus2(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	wantRun(t, 2, "name a command")
	wantRun(t, 2, `did you mean "status"?`, "stauts", "--json")
	wantRun(t, 2, "at least 1 arg", "install")
	wantRun(t, 2, "needs --sha256", "install", "http://127.0.0.1:1/bundle", "--root", absent)
	wantRun(t, 2, "--sha256 is empty", "install", absent, "--sha256=", "--root", absent)
	wantRun(t, 2, "at least 1 arg", "rollout")
	wantRun(t, 2, "needs --sha256", "rollout", "http://127.0.0.1:1/bundle")
	wantRun(t, 2, "for several, use --key", "rollout", absent, absent, "--sha256=0")
	wantRun(t, 2, "above zero", "rollout", absent, "--drain-timeout=0")
	wantRun(t, 2, "--root is empty", "install", absent, "--root=")
	wantRun(t, 2, `did you mean "docker"?`, "load-images", "--runtime=doker", absent)
}

func TestInstallAndConfigureAnImage(t *testing.T) {
	root, whole := t.TempDir(), treetest.Bundle(t, treetest.Release("v1.35.4"))
	wantRun(t, 1, "cut short", "install", write(t, whole[:len(whole)/2]), "--root", root)
	if entries, _ := os.ReadDir(root); len(entries) > 0 {
		t.Errorf("a truncated bundle left %v", entries)
	}
	for range 2 {
		wantRun(t, 0, "v1.35.4 is installed", "install", write(t, whole), "--root", root)
	}

	token := "abcdef.0123456789abcdef." + strings.Repeat("0", 64)
	env := write(t, []byte("KUBERNETES_MASTER_NAME: 192.0.2.1\nKUBE_JOIN_TOKEN: "+token+"\n"))
	manifest := component.ManifestDir + "/kube-proxy.yaml"
	wantRun(t, 0, "write "+manifest, "configure", "--env", env, "--root", root, "--dry-run")
	image := host.Machine(root, t.Logf)
	if image.Exists("/etc") {
		t.Error("a dry run wrote files")
	}
	wantRun(t, 0, "write "+manifest, "configure", "--env", env, "--root", root)
	if !image.Exists(manifest) || image.Exists(component.KubeEnvFile) {
		t.Error("the image must get the manifest, and not the kube-env with its token")
	}
	wantRun(t, 0, "write", "configure", "--root", root, "--env", write(t, []byte("KUBERNETES_MASTER: true\nHTTPS_PROXY: http://me:hunter2@proxy\n")))
	if text := image.Text(component.ManifestDir + "/kube-apiserver.yaml"); text == "" || strings.Contains(text, "hunter2") || image.Exists(component.KubeEnvFile) {
		t.Error("the image got the proxy's password")
	}
	wantRun(t, 0, "write "+component.KubeEnvFile, "configure", "--root", root, "--env", write(t, []byte("KUBERNETES_MASTER: true\n")))
	if image.Text(component.KubeEnvFile) != "KUBERNETES_MASTER: true\n" {
		t.Error("a kube-env with no secret must become the image's")
	}
	wantRun(t, 1, "KUBE_JOIN_TOKEN must be", "configure", "--root", root, "--env", write(t, []byte("KUBERNETES_MASTER_NAME: a\nKUBE_JOIN_TOKEN: x\n")))
}

func TestInstallHoldsANodeToOneMinorVersionAtATime(t *testing.T) {
	root := t.TempDir()
	wantRun(t, 0, "installed", "install", bundleOf(t, "v1.35.4"), "--root", root)
	setUpWith := func(version string) {
		if err := state.NodeFile.Write(host.Machine(root, t.Logf), &state.Node{Kubernetes: version, ControlPlane: true}); err != nil {
			t.Fatal(err)
		}
	}
	setUpWith("v1.35.4")
	wantRun(t, 1, "skips a minor version", "install", bundleOf(t, "v1.37.2"), "--root", root)
	wantRun(t, 0, "v1.36.3 is installed", "install", bundleOf(t, "v1.36.3"), "--root", root)
	setUpWith("v1.36.3")
	wantRun(t, 1, "to v1.35.4: the stored data is newer", "install", bundleOf(t, "v1.35.4"), "--root", root)
	if binary, _ := os.ReadFile(filepath.Join(root, "usr/bin/hyperkube")); string(binary) != treetest.Binary("v1.36.3") {
		t.Error("a refused install changed the binary")
	}
}
