//go:build e2e

package e2e

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
)

const kindModule = "sigs.k8s.io/kind@v0.33.0"

// kindBase stands in for kindest/base, which only a registry has. It is Debian with containerd, and with a ctr that
// lists what it is asked to fetch, and does all else.
const kindBase = `
mkdir -p /root/base/usr/local/bin /root/base/etc/containerd; cd /root/base
cat >etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
END
cat >usr/local/bin/ctr <<'END'
#!/bin/sh
[ "$2 $3" = "content fetch" ] || exec /usr/bin/ctr "$@"
echo "$5" >>/fetched
END
chmod +x usr/local/bin/ctr
tar --append --file /root/base.tar usr/local/bin/ctr etc/containerd/config.toml
docker import --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' /root/base.tar localhost:1/base
`

func TestLongKindBuildsANodeImage(t *testing.T) {
	t.Parallel()
	programs := t.TempDir()
	run(t, "env", "--chdir", programs, "GOBIN="+programs, "go", "install", kindModule)
	// With a revision, the images' tag is not the one that kubeadm asks for.
	built := repack(t, "revision: 2\n", "--only=kind")
	release := readRelease(t, built)
	tarball := "kubernetes-server-linux-" + runtime.GOARCH + ".tar.gz"

	n := testnode.Start(t, testnode.Docker)
	n.Copy(programs+"/kind", "/usr/local/bin/kind")
	n.Copy(filepath.Join(built, "kind", tarball), "/root/"+tarball)
	run(t, "tar", "-C", testnode.Containerd.Root(t), "-cf", n.Path("/root/base.tar"), "--exclude=./dev/*",
		"--exclude=./etc/containerd/config.toml", ".")
	n.Await("", "docker", "version")
	n.Shell(kindBase)
	t.Log(n.Shell("kind build node-image --base-image localhost:1/base --image ours /root/" + tarball + " 2>&1"))

	n.Run("docker", "run", "--detach", "--network=none", "--name=node", "--entrypoint=containerd", "ours")
	inside := func(args ...string) string {
		return n.Await("", append([]string{"docker", "exec", "node"}, args...)...)
	}
	for _, command := range []string{"cat /kind/version", "kubelet --version", "kubeadm version", "kubectl version --client"} {
		wantText(t, command, inside(strings.Fields(command)...), release.Version)
	}
	wanted := inside("kubeadm", "config", "images", "list", "--kubernetes-version", release.Version)
	fetched := inside("cat", "/fetched")
	t.Logf("kind would have fetched:\n%s", fetched)
	for _, name := range []string{component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy} {
		reference := release.Registry + "/" + name + ":" + release.Kubernetes
		wantText(t, "what kubeadm asks for", wanted, reference)
		if strings.Contains(fetched, name) {
			t.Errorf("kind would have fetched upstream's %s", name)
		}
		// kind has not unpacked the image, so Docker runs what containerd has stored under that name.
		n.Await("", "sh", "-ec", "docker exec node ctr --namespace=k8s.io images export - "+reference+" | docker load")
		wantText(t, name, n.Run("docker", "run", "--rm", "--network=none", "--pull=never", reference, name, "--version"),
			release.Version)
	}
}
