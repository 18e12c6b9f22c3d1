package release_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/testkit/releasetest"
)

func TestOSFormsAreNamedForEachPlatform(t *testing.T) {
	project := releasetest.New(t, "suffix: acme.1\nrevision: 2\nplatforms: [linux/amd64, linux/arm64]\ncomponents: [kubelet, proxy]\n")
	dir := filepath.Join(project.Build("rootfs", "sysext", "deb", "rpm", "salt", "sysv"), "os") + "/"
	var got []string
	for _, pattern := range []string{"h*", "*.sls", "*/*"} {
		matches, _ := filepath.Glob(dir + pattern)
		for _, match := range matches {
			got = append(got, strings.TrimPrefix(match, dir))
		}
	}
	want := []string{
		"hyperkube-1.37.3+acme.1-2.aarch64.rpm", "hyperkube-1.37.3+acme.1-2.x86_64.rpm",
		"hyperkube-linux-amd64-rootfs.tar.gz", "hyperkube-linux-arm64-rootfs.tar.gz",
		"hyperkube_1.37.3+acme.1-2_amd64.deb", "hyperkube_1.37.3+acme.1-2_arm64.deb",
		"docker-images.sls", "amd64/hyperkube.raw", "arm64/hyperkube.raw",
		"init.d/hyperkube-load-images", "init.d/kube-proxy", "init.d/kubelet",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	project.SetSpec("components: [proxy]\n")
	if _, err := project.Try("deb"); err == nil || !strings.Contains(err.Error(), "needs kubelet") {
		t.Errorf("without a kubelet: %v", err)
	}
}
