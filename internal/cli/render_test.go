package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/testkit/treetest"
)

// inNodeFolder changes to a folder that holds a release's index in dist, and these files.
func inNodeFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	index, err := treetest.Release("v1.37.2").Encode()
	if err != nil {
		t.Fatal(err)
	}
	files["dist/release.json"] = string(index)
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// transcript runs a command line, and returns its outcome with its two streams.
func transcript(line string) string {
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetArgs(strings.Fields(line))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := cliutil.Run(context.Background(), root, nil)
	progress, message, _ := strings.Cut(stderr.String(), "hyperpack: ")
	outcome := []string{"ok", "failure: ", "usage: "}[status] + strings.TrimSpace(message)
	return outcome + "\nstdout: " + stdout.String() + "\nstderr: " + progress
}

func TestRenderAndImportFlags(t *testing.T) {
	inNodeFolder(t, map[string]string{
		"worker":  "KUBERNETES_MASTER_NAME: api\nZONE: a",
		"units":   "KUBERNETES_MASTER_NAME: api\nKUBE_MODE: units",
		"bad":     "KUBERNETES_MASTER_NAME: api\nKUBELET_ARGS: --api-servers=x",
		"kubelet": "DAEMON_ARGS='--v=2 --logtostderr'",
		"taken/usr/lib/systemd/system/kubelet.service": "[Service]",
	})
	for _, step := range [][]string{
		{"render dist --env worker --root out", "ok", "out/usr/lib/systemd/system/kubelet.service\n", "stderr: warning: worker: unknown keys are ignored: ZONE", "could not check"},
		{"render dist --env units --root out --json", "ok", `"removed": [` + "\n" + `    "/etc/kubernetes/manifests/kube-proxy.yaml"`, `"kube-proxy.service"`},
		{"render dist --env bad --root never", "failure: bad: KUBELET_ARGS: --api-servers"},
		{"render dist --env worker --root taken", "failure: taken/usr/lib/systemd/system/kubelet.service is not hyperkube's"},
		{"render dist --env missing --root never", "failure: open missing"},
		{"render . --env worker --root never", "failure: . is not a folder that hyperpack built"},
		{"render dist --env worker", "usage: --root is missing"},
		{"render dist --env worker --root never --url x", "usage: --url does not go with --format files"},
		{"render dist --env worker --format cloudinit", `usage: unknown format "cloudinit"; did you mean "cloud-init"?`},
		{"render dist --env worker --format cloud-init", "usage: --url is missing"},
		{"import-flags kubelet", "ok\nstdout: args:\n  kubelet:\n", "- --v=2\n", "# dropped --logtostderr"},
		{"import-flags kubelet --json", "ok", `"outcome": "dropped"`},
		{"import-flags kubelet --component kubectl", "usage: kubectl is not a server"},
		{"import-flags kubelet --release dist", "failure: dist has no flags.json"},
	} {
		got := transcript(step[0])
		for i, want := range step[1:] {
			if !strings.Contains(got, want) || i == 0 && !strings.HasPrefix(got, want) {
				t.Errorf("%s: want %q in:\n%s", step[0], want, got)
			}
		}
	}
	for _, name := range []string{"never", "taken/etc"} {
		if _, err := os.Stat(name); err == nil {
			t.Errorf("a command that failed made %s", name)
		}
	}
}
