//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/verify"
)

// newKey makes a pair of keys as the manual says, and returns their files.
func newKey(t testing.TB) (private, public string) {
	t.Helper()
	private, public = filepath.Join(t.TempDir(), "key.pem"), filepath.Join(t.TempDir(), "key.pub")
	run(t, "openssl", "ecparam", "-name", "prime256v1", "-genkey", "-out", private)
	run(t, "openssl", "ec", "-in", private, "-pubout", "-out", public)
	return private, public
}

// cosignAttests returns the command that checks SLSA provenance, but for where that is and what it is for.
func cosignAttests(public string, args ...string) []string {
	return append([]string{"cosign", "verify-blob-attestation", "--key", public, "--type", "slsaprovenance1", "--insecure-ignore-tlog"}, args...)
}

// refusedOffline requires that a program fails, for one of these reasons.
func refusedOffline(t *testing.T, args []string, reasons ...string) {
	t.Helper()
	output, err := exec.Command("unshare", append([]string{"--net", "env", "HOME=" + t.TempDir()}, args...)...).CombinedOutput()
	if err == nil || !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(strings.ToLower(string(output)), reason) }) {
		t.Errorf("%v should fail with %q: %v\n%s", args, reasons, err, output)
	}
}

func TestOpenSSLAndCosignAcceptTheSignatures(t *testing.T) {
	t.Parallel()
	private, public := newKey(t)
	c := verifytest.NewCopy(t, repack(t, "", "--only", "config", "--sign-key", private))
	list, signature := c.Path("SHA256SUMS"), c.Path("SHA256SUMS.sig")
	checks := [][]string{
		{"openssl", "dgst", "-sha256", "-verify", public, "-signature", signature, list},
		{"cosign", "verify-blob", "--key", public, "--signature", signature, "--insecure-ignore-tlog", list},
		{hyperpack(t), "verify", c.Dir, "--key", public},
	}
	for _, check := range checks {
		offline(t, check...)
	}
	run(t, "env", "--chdir", c.Dir, "sha256sum", "--check", "--strict", "SHA256SUMS")

	envelope, subject := "--signature="+c.Path(artefact.Provenance), c.Path(artefact.ManifestsTarball)
	_, stranger := newKey(t)
	offline(t, cosignAttests(public, envelope, subject)...)
	refusedOffline(t, cosignAttests(public, envelope, public), "no matching subject")
	refusedOffline(t, cosignAttests(stranger, envelope, subject), "signature")

	c.Write("SHA256SUMS", append(c.Read("SHA256SUMS"), '\n'))
	for _, check := range checks {
		refusedOffline(t, check, "signature", "verification failure")
	}

	// A signature that openssl made elsewhere is as good.
	c.Write("SHA256SUMS.sig", []byte(run(t, "openssl", "dgst", "-sha256", "-sign", private, list)))
	offline(t, checks[2]...)
}

// artefactKinds holds a pattern for one file of each kind.
var artefactKinds = []string{
	"bin/linux/*/kube-proxy.tar", "bin/linux/*/etcd.docker_tag", "images-linux-*.tar", "oci/index.json", "kubernetes-server-*",
	"kubernetes-manifests.tar.gz", "manifests/etcd.yaml", "systemd/kubelet.service", "hyperkube-linux-*", "sbom/pause-*", "kind/*",
	"os/*-rootfs.tar.gz", "os/*/hyperkube.raw", "os/*.deb", "os/*.rpm", "os/docker-images.sls", "os/init.d/kubelet",
}

// untaggedKinds are the same in every revision. The unit tests give them another version instead.
var untaggedKinds = []string{"bin/linux/*/hyperkube", "kubernetes-node-*", "kubernetes-client-*"}

func filesLike(t *testing.T, release string, patterns []string) []string {
	var files []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(release, pattern))
		if err != nil || len(matches) != 1 {
			t.Fatalf("%s matches %v: %v", pattern, matches, err)
		}
		files = append(files, strings.TrimPrefix(matches[0], release+"/"))
	}
	return files
}

// wantBlamed requires that these files and no others are wrong, each for a reason that has a text in it.
func wantBlamed(t *testing.T, release string, files []string, text string) {
	t.Helper()
	stdout, _ := hyperpackFails(t, "verify", release, "--json")
	var report verify.Report
	must(t, json.Unmarshal([]byte(stdout), &report))
	if diff := cmp.Diff(slices.Sorted(slices.Values(files)), report.WrongFiles()); diff != "" {
		t.Errorf("the damaged files (-) and the blamed ones (+) differ:\n%s", diff)
	}
	for _, file := range files {
		if !slices.ContainsFunc(report.Problems, func(p verify.Problem) bool { return p.File == file && strings.Contains(p.Message, text) }) {
			t.Errorf("no problem of %s says %q", file, text)
		}
	}
}

func TestLongVerifyCatchesDamageToEachKindOfArtefact(t *testing.T) {
	const targets = "default,kind,rootfs,sysext,deb,rpm,salt,sysv"
	release := repack(t, "", "--only", targets)
	tagged := filesLike(t, release, artefactKinds)
	every := append(filesLike(t, release, untaggedKinds), tagged...)
	if output := offline(t, hyperpack(t), "verify", release); !strings.Contains(output, "is whole") {
		t.Fatal(output)
	}

	t.Run("a flipped byte", func(t *testing.T) {
		c := verifytest.NewCopy(t, release)
		blob := "oci/blobs/sha256/" + strings.TrimPrefix(readRelease(t, release).Platforms[0].Images[0].ID, "sha256:")
		for _, file := range append(every, blob) {
			c.Flip(file)
		}
		wantBlamed(t, c.Dir, append(every, blob), "SHA-256")
	})
	t.Run("a missing file", func(t *testing.T) {
		c := verifytest.NewCopy(t, release)
		for _, file := range every {
			c.Remove(file)
		}
		wantBlamed(t, c.Dir, every, "missing")
	})
	t.Run("a wrong tag behind new sums", func(t *testing.T) {
		c, other := verifytest.NewCopy(t, release), repack(t, "revision: 987", "--only", targets)
		for i, file := range filesLike(t, other, artefactKinds) {
			c.Take(other, file, tagged[i])
		}
		// The other release's would name blobs that are not here.
		c.Take(release, "oci/index.json", "oci/index.json")
		c.Write("oci/index.json", bytes.ReplaceAll(c.Read("oci/index.json"), []byte(":"+readRelease(t, release).Tag), []byte(":v987")))
		// Both lists are made anew, so only a look inside can find the tag.
		c.Reseal()
		wantBlamed(t, c.Dir, tagged, "987")
	})
}
