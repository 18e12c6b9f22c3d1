package node

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// configured returns a control plane, and a way to run a command on it that must end with a status.
func configured(t *testing.T, env string) (*fakenode.Node, func(status int, arguments ...string) string) {
	n := fakenode.New(t)
	n.Unpack(treetest.Release(fakenode.Version))
	n.Write(component.KubeEnvFile, "KUBERNETES_MASTER: true\n"+env)
	on := func(status int, arguments ...string) string {
		t.Helper()
		var stdout, stderr strings.Builder
		if got := run(cmdutil.WithMachine(t.Context(), n.Machine), arguments, strings.NewReader(""), &stdout, &stderr); got != status {
			t.Fatalf("%q: status %d, want %d\n%s", arguments, got, status, &stderr)
		}
		return stdout.String()
	}
	on(0, "configure")
	return n, on
}

func TestKubeconfig(t *testing.T) {
	n, on := configured(t, "")
	made, err := kube.DecodeKubeconfig([]byte(on(0, "kubeconfig", "--user=ada", "--group=a", "--group=b", "--ttl=1h")))
	if err != nil || made.User != "ada" || made.Server != "https://192.0.2.11:6443" || string(made.CA) != n.Text(component.CAFile) {
		t.Errorf("%s at %s: %v", made.User, made.Server, err)
	}
	if made.As != "ada" || strings.Join(made.AsGroups, " ") != "a b" {
		t.Errorf("it acts as %q in %q", made.As, made.AsGroups)
	}
	// The certificate itself must give no right.
	if asked := n.Changes[slices.IndexFunc(n.Changes, func(c string) bool { return strings.Contains(c, "=1h0m0s") })]; strings.Contains(asked, "--org") ||
		!strings.Contains(asked, "--client-name=hyperkube:kubeconfig:") {
		t.Error(asked)
	}
	on(0, "kubeconfig", "--user=bob")
	listed := strings.Fields(strings.Split(on(0, "kubeconfig", "--list"), "\n")[1])
	if listed[1] != "ada" || listed[3] != "a,b" {
		t.Fatal(listed)
	}
	on(0, "kubeconfig", "--revoke", listed[0])
	on(1, "kubeconfig", "--revoke", listed[0])
	if left := strings.Join(n.Cluster.Paths(), "\n"); strings.Contains(left, listed[0]) || strings.Count(left, "hyperkube:kubeconfig:") != 2 {
		t.Errorf("only bob's role and binding should be left:\n%s", left)
	}
	on(0, "kubeconfig", "--user=ada", "--group=a", "--group=b", "--ttl=1h", "--irrevocable")
	if asked := n.Changes[len(n.Changes)-1]; !strings.Contains(asked, "--client-name=ada --org=a --org=b --validity-period=1h0m0s") {
		t.Error(asked)
	}
	if admin := on(0, "kubeconfig", "--server=https://api.test"); !strings.Contains(admin, "kubernetes-admin") || !strings.Contains(admin, "https://api.test") {
		t.Error(admin)
	}
	for _, wrong := range []string{"--user=", "--group=a", "--ttl=0", "--server=api.test"} {
		on(2, "kubeconfig", wrong)
	}
	n.Delete(component.PKIDir + "/ca.key")
	on(1, "kubeconfig")
}

func TestAReportHoldsNoSecret(t *testing.T) {
	n, on := configured(t, "HTTPS_PROXY: http://me:hunter2@proxy.test\nCA_KEY: hunter3\n")
	n.Write("/var/log/pods/kube-system_etcd-node1_uid/etcd/0.log", "it says: Bearer hunter4, and abcdef.hunter5hunter5xx\nthe last line\n")
	n.Write("/var/log/pods/default_app_uid/app/0.log", "hunter6")
	name := filepath.Join(t.TempDir(), "report.tar.gz")
	on(0, "report", name)
	on(1, "report", name)

	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		text, _ := io.ReadAll(archive)
		all.WriteString(header.Name + "\n" + string(text))
	}
	for part, want := range map[string]bool{
		`"healthy": true`: true, "report/check.json": true, "kube-apiserver.yaml": true, "the last line": true, "proxy.test": true,
		"hunter": false, "PRIVATE KEY": false, "client-key-data": false,
	} {
		if strings.Contains(all.String(), part) != want {
			t.Errorf("%q is in the report: %t", part, !want)
		}
	}
}
