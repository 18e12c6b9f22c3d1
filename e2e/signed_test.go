//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
)

// signer is a folder with a spec and the keys a and b, in which one release after another is built.
type signer struct {
	t   testing.TB
	dir string
}

func newSigner(t testing.TB) signer {
	testnode.Require(t, "openssl")
	s := signer{t, t.TempDir()}
	s.shell(`for key in a b; do openssl ecparam -name prime256v1 -genkey -noout -out $key.pem; openssl ec -in $key.pem -pubout -out $key.pub; done`)
	return s
}

func (s signer) shell(script string) string {
	s.t.Helper()
	return run(s.t, "env", "--chdir", s.dir, "sh", "-ec", script)
}

// build returns the product's file. The go command is not on PATH.
func (s signer) build(version, specText string, args ...string) string {
	s.t.Helper()
	specText = "product: {name: acme-shop, version: " + version + "}\n" + specText
	must(s.t, os.WriteFile(filepath.Join(s.dir, spec.FileName), []byte(specText), 0o644))
	run(s.t, "env", slices.Concat([]string{"--chdir", s.dir, "PATH=/nowhere", hyperpack(s.t), "build", "--only=installer"}, args)...)
	return filepath.Join(s.dir, "dist", "acme-shop-"+version+"-linux-"+runtime.GOARCH+".run")
}

func TestAProductNeedsNoGoAndOpenSSLChecksItsSignature(t *testing.T) {
	t.Parallel()
	s := newSigner(t)
	run(t, "cp", filepath.Join(dist(t), "..", lock.FileName), s.dir)
	file := s.build("2.1.0", "")
	if got, want := readRelease(t, s.dir+"/dist").Platforms[0].BinarySHA256, readRelease(t, dist(t)).Platforms[0].BinarySHA256; got != want {
		t.Errorf("the product changed the binary from %s to %s", want, got)
	}
	run(t, hyperpack(t), "sign", file, "--key", s.dir+"/a.pem")

	manual, err := os.ReadFile("../docs/vendor/releasing.md")
	must(t, err)
	steps := regexp.MustCompile("(?s)```sh\n(tail -c .*?)```").FindSubmatch(manual)
	if steps == nil {
		t.Fatal("the manual has no steps that check the signature")
	}
	check := strings.ReplaceAll(string(steps[1]), "FILE", file)
	wantText(t, "openssl's answer", s.shell("cp a.pub key.pub\n"+check), "Verified OK")
	if exec.Command("env", "--chdir", s.dir, "sh", "-ec", "cp b.pub key.pub\n"+check).Run() == nil {
		t.Error("the steps accept another key")
	}
}

const privatePod = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: %s
  imagePullSecrets: [{name: registry}]
  terminationGracePeriodSeconds: 0
  containers: [{name: app, image: %q, command: [/bin/busybox, sleep, "9999"]}]
`

func TestLongSignedProductOnBareNodes(t *testing.T) {
	s := newSigner(t)
	writeRuntimeSpec(t, s.dir)
	// The two images of a version share busybox's layer.
	build := func(version, key, more string) string {
		for _, name := range []string{"app", "job"} {
			writeImage(t, filepath.Join(s.dir, name+version), name+version, 16)
		}
		return s.build(version, fmt.Sprintf(`runtime: true
extraImages: [{from: "oci:app%[1]s", name: "example.test/app:%[1]s"}, {from: "oci:job%[1]s", name: "example.test/job:%[1]s"}]
files: {/etc/kubernetes/audit.yaml: audit.yaml}
kubeEnv: {KUBE_APISERVER_ARGS: --audit-policy-file=/etc/kubernetes/audit.yaml --audit-log-path=-, DNS_DOMAIN: shop.test}
`, version)+more, "--prebuilt", runtimeDist(t)+"/bin", "--sign-key", key+".pem")
	}
	const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"
	must(t, os.WriteFile(s.dir+"/audit.yaml", []byte(policy), 0o644))
	files := t.TempDir()
	keep := func(file, name string) { run(t, "cp", file, filepath.Join(files, name)) }
	keep(build("1", "a", ""), "first")
	job := readRelease(t, s.dir+"/dist").Platforms[0].ExtraImages[1]
	keep(build("2", "a", "trust: [b.pub]"), "hand-over")
	must(t, os.WriteFile(s.dir+"/audit.yaml", []byte(policy+"# changed\n"), 0o644))
	keep(build("3", "b", "revision: 2"), "by-b")
	keep(filepath.Join(s.dir, "dist", artefact.Installer(runtime.GOARCH)), "unsigned")
	keep(filepath.Join(files, "by-b"), "by-a")
	run(t, hyperpack(t), "sign", filepath.Join(files, "by-a"), "--key", s.dir+"/a.pem")
	wantText(t, "the last release's installer",
		run(t, hyperkubeIn(released(t)+"/dist"), "node", "install", files+"/hand-over", "--root", t.TempDir()), "is installed")

	master, worker := testnode.Start(t, testnode.Bare), testnode.Start(t, testnode.Bare)
	testnode.Link(master, worker)
	both := []*testnode.Node{master, worker}
	install := func(n *testnode.Node, lines ...string) {
		n.Copy(files, "/root/files")
		n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
		wantText(t, "the install", n.Shell("/root/files/first --env /root/kube-env 2>&1"), "takes only releases signed by", "is Ready")
	}
	refuse := func(t *testing.T, file, message string) {
		wantRefusal(t, master.For(t), message, "hyperkube", "node", "rollout", "/root/files/"+file)
		for _, n := range both {
			wantRefusal(t, n.For(t), message, "hyperkube", "node", "install", "/root/files/"+file)
		}
	}
	wantProduct := func(t *testing.T, version string) {
		wantText(t, "the Nodes", master.For(t).Kubectl("get", "nodes", "--output=name",
			"--selector=hyperkube/product=acme-shop,hyperkube/product-version="+version), master.Name, worker.Name)
		wantText(t, "the message of the day", worker.For(t).Run("cat", "/run/motd.d/hyperkube"), "acme-shop "+version)
	}
	rollOut := func(t *testing.T, file string) {
		said := master.For(t).Shell("hyperkube node rollout /root/files/" + file + " 2>&1")
		if t.Log(said); strings.Contains(said, "importing the release's images") || !strings.Contains(said, "importing example.test/job") {
			t.Error("it did not import just the product's images")
		}
	}
	install(master, controlPlane)
	install(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))

	step(t, "the release's files and defaults are in force", func(t *testing.T) {
		wantProduct(t, "1")
		wantText(t, "the API server", master.For(t).Run("pgrep", "--list-full", "--full", "audit-policy-file=/etc/kubernetes/audit.yaml"), "kube-apiserver")
		wantText(t, "the worker's kubelet", worker.For(t).Run("cat", "/var/lib/kubelet/config.yaml"), "shop.test")
	})
	step(t, "pods with a pull secret run, also by digest", func(t *testing.T) {
		master := master.For(t)
		master.Kubectl("create", "secret", "docker-registry", "registry", "--docker-server=example.test", "--docker-username=u", "--docker-password=p")
		master.Await("", "hyperkube", "kubectl", "get", "serviceaccount", "default")
		for name, image := range map[string]string{"by-tag": "example.test/app:1", "by-digest": job.Name + "@" + job.Digest} {
			apply(master, fmt.Sprintf(privatePod, name, worker.Name, image))
			master.Await("Running", "hyperkube", "kubectl", "get", "pod", name)
		}
		master.Kubectl("delete", "pod", "by-digest")
	})
	step(t, "an unsigned file and another key's are refused", func(t *testing.T) {
		refuse(t, "unsigned", "no signature")
		refuse(t, "by-b", "wrong key")
	})
	step(t, "a release hands over to a new key", func(t *testing.T) {
		rollOut(t, "hand-over")
		wantProduct(t, "2")
		refuse(t, "by-a", "wrong key")
		wantText(t, "the second run", master.For(t).Shell("hyperkube node rollout /root/files/hand-over 2>&1"), "already runs")
	})
	step(t, "the new key's release leaves the images of two releases, and those in use", func(t *testing.T) {
		rollOut(t, "by-b")
		wantProduct(t, "3")
		wantText(t, "the file", master.For(t).Run("cat", "/etc/kubernetes/audit.yaml"), "# changed")
		for _, n := range both {
			listed := n.For(t).Run("hyperkube", "node", "ctr", "images", "list", "--quiet")
			t.Log(listed)
			wantText(t, n.Name+"'s images", listed, "app:2", "job:2", "app:3", "job:3")
			if strings.Contains(listed, "app:1") != (n == worker) || strings.Contains(listed, "job:1") ||
				strings.Contains(listed, job.ID) || strings.Contains(listed, job.Digest) {
				t.Errorf("%s has the wrong images of version 1", n.Name)
			}
		}
	})
}
