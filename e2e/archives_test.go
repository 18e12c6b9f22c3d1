//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
)

// archiveIn returns an image's archive, and its name according to the tag file.
func archiveIn(t testing.TB, dist, name string) (path, reference string) {
	stem := filepath.Join(dist, releaseinfo.BinDir(runtime.GOARCH), name)
	tag, err := os.ReadFile(stem + ".docker_tag")
	must(t, err)
	return stem + ".tar", "registry.k8s.io/" + name + ":" + strings.TrimSuffix(string(tag), "\n")
}

func imageID(t testing.TB, dist, name string) string {
	for _, img := range readRelease(t, dist).Platforms[0].Images {
		if img.Name == name {
			return img.ID
		}
	}
	t.Fatalf("the release has no image %s", name)
	return ""
}

func TestSkopeoReadsEveryForm(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "skopeo")
	archive, reference := archiveIn(t, dist(t), "kube-proxy")
	zstd := repack(t, "compression: zstd", "--only=oci")
	for source, release := range map[string]string{
		"docker-archive:" + archive: dist(t),
		"oci-archive:" + archive:    dist(t),
		"docker-archive:" + filepath.Join(dist(t), "images-linux-"+runtime.GOARCH+".tar"): dist(t),
		"oci:" + filepath.Join(dist(t), "oci"):                                            dist(t),
		"oci:" + filepath.Join(zstd, "oci"):                                               zstd,
	} {
		// Copying checks every blob against its digest.
		copied := "dir:" + t.TempDir()
		run(t, "skopeo", "copy", "--insecure-policy", "--quiet", source+":"+reference, copied)
		var manifest struct{ Config struct{ Digest string } }
		must(t, json.Unmarshal([]byte(run(t, "skopeo", "inspect", "--raw", copied)), &manifest))
		if want := imageID(t, release, "kube-proxy"); manifest.Config.Digest != want {
			t.Errorf("%s has the ID %s, want %s", source, manifest.Config.Digest, want)
		}
	}
}

func TestRuntimesReadTheArchives(t *testing.T) {
	t.Parallel()
	archive, reference := archiveIn(t, dist(t), "kube-proxy")
	pauseArchive, pause := archiveIn(t, dist(t), "pause")
	id, version := imageID(t, dist(t), "kube-proxy"), "Kubernetes "+readRelease(t, dist(t)).Version
	n := testnode.Start(t, testnode.Docker)
	n.Copy(archive, "/root/kube-proxy.tar")
	n.Copy(pauseArchive, "/root/pause.tar")
	expect := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	n.Await("", "ctr", "images", "import", "/root/kube-proxy.tar")
	expect(n.Run("ctr", "images", "list", "--quiet"), strings.Replace(reference, "proxy:", "proxy-"+runtime.GOARCH+":", 1))
	expect(n.Run("ctr", "run", "--rm", reference, "once", "/usr/local/bin/kube-proxy", "--version"), version)

	n.Run("podman", "load", "--input=/root/kube-proxy.tar")
	expect("sha256:"+n.Run("podman", "image", "inspect", "--format={{.Id}}", reference), id)

	n.Await("", "docker", "load", "--input=/root/kube-proxy.tar")
	expect(n.Run("docker", "image", "inspect", "--format={{.Id}}", reference), id)
	for _, command := range [][]string{
		{"/hyperkube", "proxy", "--version"}, {"hyperkube", "scheduler", "--version"}, {"/kube-proxy", "--version"}, {"/kubelet", "--version"},
		{"/bin/sh", "-c", "kube-proxy --version"}, {"/go-runner", "kube-apiserver", "--version"},
	} {
		expect(n.Run(append([]string{"docker", "run", "--rm", "--network=none", "--user=65534", reference}, command...)...), version)
	}

	// As the first process of a shared namespace, pause reaps an orphan, and ends cleanly when told to.
	n.Run("docker", "load", "--input=/root/pause.tar")
	n.Run("docker", "run", "--detach", "--network=none", "--name=sandbox", pause)
	n.Run("docker", "run", "--rm", "--network=none", "--pid=container:sandbox", reference, "sh", "-c",
		`orphan=$(sh -c 'sleep 0.2 >/dev/null & echo $!'); for i in $(seq 300); do [ -e /proc/$orphan ] || exit 0; sleep 0.1; done; exit 1`)
	n.Run("docker", "stop", "--time=60", "sandbox")
	if status := n.Run("docker", "inspect", "--format={{.State.ExitCode}}", "sandbox"); status != "0" {
		t.Errorf("pause ended with the status %s", status)
	}
}

func TestGNUTarUnpacksProgramsThatRun(t *testing.T) {
	t.Parallel()
	version := readRelease(t, dist(t)).Version
	name := func(kind string) string { return "kubernetes-" + kind + "-linux-" + runtime.GOARCH + ".tar.gz" }
	kind := filepath.Join(repack(t, "", "--only=kind"), "kind", name("server"))
	for tarball, commands := range map[string][]string{
		filepath.Join(dist(t), name("server")): {"server/bin/kube-apiserver --version", "server/bin/hyperkube version", "server/bin/kube-log-runner server/bin/kubelet --version"},
		filepath.Join(dist(t), name("node")):   {"node/bin/kubelet --version", "node/bin/kubeadm version"},
		filepath.Join(dist(t), name("client")): {"client/bin/kubectl version --client"},
		kind:                                   {"server/bin/kubelet --version", "server/bin/kubeadm version", "server/bin/kubectl version --client"},
	} {
		dir := t.TempDir()
		run(t, "tar", "-C", dir, "-xzf", tarball)
		for _, command := range append(commands, "cat version") {
			if got := run(t, "sh", "-c", `cd "$0"/kubernetes && `+command, dir); !strings.Contains(got, version) {
				t.Errorf("%s: %s printed %q", tarball, command, got)
			}
		}
		run(t, "grep", "-q", "Apache License", dir+"/kubernetes/LICENSES/LICENSE")
		for _, module := range readRelease(t, dist(t)).Platforms[0].Modules {
			folder := map[string]string{"stdlib": "go", "k8s.io/kubernetes": "."}[module.Path]
			if folder == "" {
				folder = "vendor/" + module.Path
			}
			if _, err := os.Stat(filepath.Join(dir, "kubernetes/LICENSES", folder)); err != nil {
				t.Errorf("%s has no licence for %s", tarball, module.Path)
			}
		}
		must(t, os.RemoveAll(dir))
	}
	for line := range strings.Lines(run(t, "tar", "-tvzf", kind)) {
		if line[0] != '-' && line[0] != 'd' {
			t.Errorf("the kind tarball has the link %s", line)
		}
	}
}
