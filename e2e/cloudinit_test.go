//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// seedOnly keeps cloud-init to the user data on the disk, and away from networks and devices.
const seedOnly = `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [write_files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
`

// flakyServer serves /srv, and answers its first request with bytes that are not the file's.
const flakyServer = `import http.server, os
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        with open("/root/requests", "a") as log:
            if log.tell() == 0:
                self.path = "/server.py"
            print(os.path.basename(self.path), file=log)
        super().do_GET()
os.chdir("/srv")
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
`

func TestCloudInitMakesANode(t *testing.T) {
	t.Parallel()
	n := testnode.New(t, testnode.Docker)
	for _, unit := range []string{"docker.service", "docker.socket"} {
		must(t, os.Symlink("/dev/null", n.Path("/etc/systemd/system/"+unit)))
	}
	kubeEnv := filepath.Join(t.TempDir(), "kube-env")
	must(t, os.WriteFile(kubeEnv, []byte(testnode.KubeEnv("KUBERNETES_MASTER: true")), 0o600))
	userData := func(args ...string) string {
		return run(t, hyperpack(t), append([]string{"render", dist(t), "--env", kubeEnv, "--format", "cloud-init", "--url", "http://127.0.0.1:8000"}, args...)...)
	}
	n.WriteFile("/root/cloud-config", userData(), 0o600)
	n.WriteFile("/var/lib/cloud/seed/nocloud/user-data", userData("--multipart"), 0o600)
	n.WriteFile("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: test\n", 0o600)
	n.WriteFile("/etc/cloud/cloud.cfg.d/99-test.cfg", seedOnly, 0o644)

	bundle := filepath.Base(bundleIn(dist(t)))
	n.Copy(bundleIn(dist(t)), "/srv/"+bundle)
	n.Copy(hyperkubeIn(dist(t)), "/srv/bin/linux/"+runtime.GOARCH+"/hyperkube")
	n.WriteFile("/srv/server.py", flakyServer, 0o644)
	must(t, os.Rename(n.Path("/usr/bin/zstd"), n.Path("/usr/zstd")))
	n.Boot()
	n.Run("systemd-run", "python3", "/srv/server.py")

	n.Await("Valid schema", "cloud-init", "schema", "--config-file", "/root/cloud-config")
	n.Run("cloud-init", "status", "--wait")
	n.Await("Valid schema", "cloud-init", "schema", "--system")
	n.AwaitReady(n)
	if got := n.Shell("stat -c %a /etc/kubernetes/kube-env; find /var/lib -maxdepth 1 -name 'hyperkube-download*'"); got != "600" {
		t.Errorf("the kube-env's mode and the litter are %q", got)
	}

	// With zstd, the bundle is the only download.
	n.Shell("mv /usr/zstd /usr/bin; sh /var/lib/hyperkube-bootstrap.sh")
	if got, want := n.Run("cat", "/root/requests"), strings.Join([]string{"server.py", bundle, "hyperkube", bundle}, "\n"); got != want {
		t.Errorf("the server sent:\n%s\nwant:\n%s", got, want)
	}
}
