//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/lib/checksums"
)

// installedFiles describes every file and link that an install may touch.
func installedFiles(n *testnode.Node) string {
	return n.Shell(`find /usr/bin /usr/lib/hyperkube* /usr/lib/systemd/system /var/tmp -path '*kube*' ! -type d -printf '%p %s %T@ %l\n' | sort`)
}

func TestInstallChecksFirstAndSurvivesFaults(t *testing.T) {
	t.Parallel()
	n := testnode.Start(t, testnode.Containerd)
	bundleName := filepath.Base(bundleIn(dist(t)))
	copyInstaller(n, dist(t), "www/"+bundleName)
	n.Copy(filepath.Join(dist(t), checksums.FileName), "/root/www/"+checksums.FileName)
	n.Run("systemd-run", "busybox", "httpd", "-f", "-p", "127.0.0.1:8000", "-h", "/root/www")
	n.Await("", "curl", "--silent", "--fail", "http://127.0.0.1:8000/"+checksums.FileName)
	url, file := "http://127.0.0.1:8000/"+bundleName, "/root/www/"+bundleName
	install := func(args ...string) []string { return append([]string{"/root/hyperkube", "node", "install"}, args...) }

	step(t, "a URL needs a digest or a signature", func(t *testing.T) {
		n := n.For(t)
		wantRefusal(t, n, "needs --sha256", install(url)...)
		wantRefusal(t, n, "wrong SHA-256", install(url, "--sha256", strings.Repeat("0", 64))...)
		signSums(t, n, "/root/www", "/root/other.pub")
		signSums(t, n, "/root/www", "/root/key.pub")
		wantRefusal(t, n, "node: wrong key: ", install(url, "--key", "/root/other.pub")...)
		n.Shell("! ls -d /usr/lib/hyperkube* && ! ls -d /usr/bin/*kube* && ! ls -d /var/tmp/hyperkube*")
		n.Run(install(url, "--key", "/root/key.pub")...)
		wantText(t, "the version", n.Run("kubelet", "--version"), readRelease(t, dist(t)).Version)
		wantText(t, "loading after an install", n.Run("hyperkube", "node", "load-images"), "already there")
		digest, _, _ := strings.Cut(n.Run("sha256sum", file), " ")
		n.Run(install(url, "--sha256", digest)...)
	})

	next := repack(t, "revision: 2\n", "--only", "bundle")
	n.Copy(bundleIn(next), "/root/next.tar.zst")
	step(t, "the key is remembered, until its file is removed", func(t *testing.T) {
		n := n.For(t)
		wantRefusal(t, n, "node: no signature: ", install("/root/next.tar.zst")...)
		signSums(t, n, "/root/www", "/root/other.pub")
		wantRefusal(t, n, "node: wrong key: ", install(url)...)
		n.Run("rm", "/var/lib/hyperkube/trust.json")
	})
	step(t, "a full disk leaves the old release whole", func(t *testing.T) {
		n := n.For(t)
		n.Shell("mkdir /mnt/small; mount -t tmpfs -o size=2g tmpfs /mnt/small")
		n.Run(install(file, "--root", "/mnt/small")...)
		const list = "find /mnt/small/usr -printf '%p %s %l\n' | grep -v '^/mnt/small/usr/lib ' | sort"
		before := n.Shell(list)
		n.Shell("mount -o remount,size=$(($(du -sm /mnt/small | cut -f1) + 50))m /mnt/small")
		wantRefusal(t, n, "free some space", install("/root/next.tar.zst", "--root", "/mnt/small")...)
		if after := n.Shell(list); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		n.Shell("mount -o remount,size=2g /mnt/small")
		n.Run(install("/root/next.tar.zst", "--root", "/mnt/small")...)
		n.Shell("grep -q -- -r2 /mnt/small/usr/lib/systemd/system/kubelet.service; umount /mnt/small")
	})
	step(t, "an install that is killed leaves a whole release", func(t *testing.T) {
		n := n.For(t)
		// Each moment is marked by a file that the install makes.
		for _, moment := range []string{"hyperkube.spare/hyperkube", "hyperkube.spare/images.head", "hyperkube.spare/on-trial"} {
			n.Shell(fmt.Sprintf(`rm -rf /usr/lib/hyperkube.spare; hyperkube node install /root/next.tar.zst &
				until [ -e /usr/lib/%s ]; do kill -0 $!; sleep 0.01; done; kill -KILL $!`, moment))
			wantText(t, "the version", n.Run("kubelet", "--version"), readRelease(t, dist(t)).Version)
			wantText(t, "loading the old images", n.Run("hyperkube", "node", "load-images"), "already there")
		}
		wantText(t, "the result", n.Run("hyperkube", "node", "install", "/root/next.tar.zst"), readRelease(t, next).Tag+" is installed")
		if slots := n.Shell("cd /usr/lib; echo hyperkube*"); slots != "hyperkube hyperkube.previous" {
			t.Errorf("slots: %s", slots)
		}
	})
}

// signSums signs the SHA256SUMS in a folder with a new key, whose public half goes to this path.
func signSums(t *testing.T, n *testnode.Node, dir, publicPath string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	list, err := os.ReadFile(n.Path(dir + "/" + checksums.FileName))
	must(t, err)
	signature, err := checksums.Sign(key, list)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	n.WriteFile(dir+"/"+checksums.SignatureName, string(signature), 0o644)
	n.WriteFile(publicPath, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), 0o644)
}
