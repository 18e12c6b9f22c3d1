//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

func TestLoaderFillsEachRuntime(t *testing.T) {
	t.Parallel()
	n := testnode.New(t, testnode.Docker)
	run(t, hyperkubeIn(dist(t)), "node", "install", bundleIn(dist(t)), "--root", n.Root)
	n.Copy(testnode.WorkloadArchive(t), "/root/workload.tar")
	testnode.Require(t, "zstd", "skopeo")
	run(t, "skopeo", "copy", "--quiet", "docker-archive:"+n.Path("/root/workload.tar"), "oci-archive:"+n.Path("/root/layout.tar")+":short/app:v1")
	run(t, "gzip", "--keep", n.Path("/root/workload.tar"))
	run(t, "zstd", "--quiet", n.Path("/root/workload.tar"))
	n.Boot()
	release := readRelease(t, dist(t))

	for _, each := range []struct{ runtime, program, archive string }{{"docker", "docker", "workload.tar.zst"}, {"crio", "podman", "workload.tar.gz"}} {
		t.Run(each.program, func(t *testing.T) {
			n := n.For(t)
			load := []string{"hyperkube", "node", "load-images", "--runtime", each.runtime}
			wantText(t, "the first load", n.Run(load...), "imported")
			for _, image := range release.Platforms[0].Images {
				ids := n.Run(append([]string{each.program, "image", "inspect", "--format={{.Id}}"}, image.Tags...)...)
				if strings.Count(ids, strings.TrimPrefix(image.ID, "sha256:")) != len(image.Tags) {
					t.Errorf("%v have the IDs %q, not %s", image.Tags, ids, image.ID)
				}
			}
			wantText(t, "the second load", n.Run(load...), "already there")
			wantText(t, "loading an archive", n.Run(append(load, "/root/"+each.archive)...), "imported")
			n.Run(each.program, "image", "inspect", testnode.WorkloadImage)
		})
	}
	t.Run("CRI-O's pins", func(t *testing.T) {
		wantText(t, "CRI-O's drop-in", n.For(t).Run("cat", "/etc/crio/crio.conf.d/10-hyperkube-pins.conf"), testnode.WorkloadImage, release.Platforms[0].Images[0].Tags[0])
	})

	for runtime, archive := range map[string]string{"containerd": "workload.tar", "docker": "workload.tar.gz"} {
		t.Run("a hung "+runtime+" is restarted", func(t *testing.T) {
			n := n.For(t)
			n.Run("docker", "image", "remove", "--force", testnode.WorkloadImage)
			n.Run("systemctl", "kill", "--kill-whom=main", "--signal=STOP", runtime)
			load := "hyperkube node load-images --runtime " + runtime + " /root/" + archive
			wantRefusal(t, n, runtime+" does not answer", "sh", "-c", load+" --no-restart --wait 1s --attempts 1")
			wantText(t, "the log", n.Shell(load+" --wait 3s --attempts 10 2>&1"), "restarting it", "imported")
		})
	}
	t.Run("containerd gets the full form of a layout's short name", func(t *testing.T) {
		n := n.For(t)
		n.Run("hyperkube", "node", "load-images", "--runtime=containerd", "/root/layout.tar")
		wantText(t, "the images", n.Run("ctr", "--namespace=k8s.io", "images", "list", "--quiet"), "docker.io/short/app:v1")
	})
	t.Run("containerd pins an archive's image", func(t *testing.T) {
		pinned := n.For(t).Run("ctr", "--namespace=k8s.io", "images", "list", "--quiet", `labels."io.cri-containerd.pinned"==pinned`)
		wantText(t, "the pinned images", pinned, testnode.WorkloadImage)
		n.For(t).Run("hyperkube", "node", "load-images", "--runtime=containerd", "--unpin", "/root/workload.tar")
		pinned = n.For(t).Run("ctr", "--namespace=k8s.io", "images", "list", "--quiet", `labels."io.cri-containerd.pinned"==pinned`)
		if strings.Contains(pinned, testnode.WorkloadImage) || !strings.Contains(pinned, "short/app") {
			t.Errorf("after --unpin: %s", pinned)
		}
	})
}
