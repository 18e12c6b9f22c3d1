//go:build e2e

package e2e

import (
	"cmp"
	"debug/macho"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/image"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/minor"
)

// tested returns the release that the tests build of the minor version that is some steps from the default's.
func tested(steps int) string {
	all := minor.Supported()
	return all[slices.IndexFunc(all, func(m minor.Minor) bool { return m.Tested == minor.Default })+steps].Tested
}

// goFor returns the variable that selects a Go which can compile a version of Kubernetes.
func goFor(kubernetes string) string {
	row, _ := minor.Of(kubernetes)
	return "GOTOOLCHAIN=" + cmp.Or(row.Toolchain, os.Getenv("GOTOOLCHAIN"))
}

// compiled builds a release from source. Another version or architecture costs a cold compile.
func compiled(t *testing.T, spec string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte(spec), 0o644))
	run(t, "env", append([]string{"--chdir", dir, hyperpack(t), "build"}, args...)...)
	run(t, hyperpack(t), "verify", dir+"/dist")
	checkUpstreamVersions(t, dir+"/dist")
	return dir + "/dist"
}

func TestLongOldestMinor(t *testing.T) {
	oldest := minor.Supported()[0].Tested
	old := compiled(t, "kubernetes: "+oldest+"\nsuffix: acme.1", "--only=bin,bundle")
	wantText(t, "etcd's version", run(t, hyperkubeIn(old), "etcd", "--version"), strings.TrimPrefix(readRelease(t, old).Etcd, "v"))
	checkBundled(t, old)
	n := nodeWithBundle(t, old)
	configureNode(n, controlPlane)
	proveWorkloads(t, n)
	wantText(t, "the versions", n.Kubectl("version"), "Server Version: "+oldest+"+acme.1")
	n.Copy(bundleIn(dist(t)), "/root/next.tar.zst")
	wantRefusal(t, n, "minor", "hyperkube", "node", "install", "/root/next.tar.zst")
}

func TestLongArm64UnderEmulation(t *testing.T) {
	const qemu = "qemu-aarch64-static"
	testnode.Require(t, qemu, "unshare")
	both := compiled(t, "platforms: [linux/arm64, linux/"+runtime.GOARCH+"]", "--only=bin,oci")
	for _, c := range component.Servers() {
		wantText(t, c.Name, run(t, qemu, both+"/bin/linux/arm64/"+c.Name, "--version"), map[bool]string{true: "linux/arm64", false: readRelease(t, both).Version}[c.Name == component.Etcd])
	}
	images, err := image.ReadLayout(both + "/oci")
	must(t, err)
	root := t.TempDir()
	for _, img := range images {
		if img.Manifest.Platform.Architecture == "arm64" && strings.Contains(img.Tags[0], component.Proxy) {
			run(t, "tar", "-C", root, "-xzf", filepath.Join(both, "oci/blobs/sha256", img.Layers[0].Digest.Encoded()))
		}
	}
	run(t, "sh", "-c", `cp "$(command -v "$0")" "$1"`, qemu, root)
	// The emulator has no netfilter sockets, so the two that open one at once can only show that they load.
	for program, want := range map[string]string{"iptables-legacy": `v1\.\S+ \(legacy\)`, "iptables-nft": "nf_tables|initialize nft", "nft": "nftables v|Netlink"} {
		got := outcomeOf(t, nil, "unshare", "--net", "--root", root, "/"+qemu, "/usr/sbin/"+program, "--version")
		if !regexp.MustCompile(want).MatchString(got.Stdout + got.Stderr) {
			t.Errorf("%s gave %+v", program, got)
		}
	}
}

func TestLongSubsetFromAGitClone(t *testing.T) {
	dir := t.TempDir()
	checkout, err := filepath.Abs("..")
	must(t, err)
	run(t, "git", "clone", "--quiet", "file://"+checkout, dir+"/clone")
	run(t, "env", "--chdir", dir+"/clone", "GOBIN="+dir, "go", "install", "./cmd/hyperpack")
	must(t, os.RemoveAll(dir+"/clone"))
	t.Setenv("HYPERPACK", dir+"/hyperpack")
	subset := compiled(t, "components: [kubelet, proxy]")
	wantText(t, "the proxy's version", run(t, hyperkubeIn(subset), "proxy", "--version"), readRelease(t, subset).Version)
	if got := outcomeOf(t, nil, hyperkubeIn(subset), "etcd"); got.Status != 2 {
		t.Errorf("etcd was left out, and gave %+v", got)
	}
}

// seedBuilder puts in the folder $0 this checkout, Go, and just those entries of this machine's
// caches that a kube-proxy needs, since the node has no network.
const seedBuilder = `
seed=$0/seed; mkdir -p $seed/go-build $seed/hyperpack $seed/proxy
cp -a "$(go env GOROOT)" $seed/go
cp -a "${XDG_CACHE_HOME:-$HOME/.cache}/hyperpack/debian" $seed/hyperpack/
list() { go list -C .. -deps "$@" ./cmd/hyperpack; go list -C ../cmd/hyperkube -deps "$@" ./entry/proxy hyperpack/internal/node; }
list -export -f '{{.Export}}' | sed "s|^$(go env GOCACHE)/||" >$0/exports
list -f '{{with .Module}}{{with .Replace}}{{.GoMod}}{{else}}{{.GoMod}}{{end}}{{end}}' | sed -n 's|.*/cache/download/\(.*\)\.mod$|\1.zip|p' >$0/zips
(cd "$(go env GOCACHE)"; { find . -name '*-a'; cat $0/exports; } | sort -u | xargs cp --parents -t $seed/go-build)
(cd "$(go env GOMODCACHE)/cache/download"; { find . -name '*.mod' -o -name '*.info'; cat $0/zips; } | sort -u | xargs cp --parents -t $seed/proxy)
git -C .. ls-files -z | tar -C .. --null -T - -cf $0/source.tar
`

func TestLongDockerfile(t *testing.T) {
	n := testnode.Start(t, testnode.Docker)
	run(t, "sh", "-ec", seedBuilder, n.Path("/root"))
	n.Copy("../hyperpack.lock", "/root/source/hyperpack.lock")
	n.WriteFile("/root/source/hyperpack.yaml", "components: [proxy]\n", 0o644)
	// Leaving out the bundled components changes the pins, and pinning takes every core component's modules.
	run(t, hyperpack(t), "lock", "-f", n.Path("/root/source/hyperpack.yaml"))
	n.Await("", "docker", "version")
	n.Shell(`tar -C /root/source -xf /root/source.tar
tar -C / -c usr etc bin lib* tmp -C /root seed | docker import - builder \
	-c 'ENV PATH=/seed/go/bin:/usr/bin XDG_CACHE_HOME=/seed GOPATH=/go GOPROXY=file:///seed/proxy GOSUMDB=off GOTOOLCHAIN=local'`)
	n.Run("docker", "build", "--network=none", "--build-arg=BUILDER=builder", "--tag=hyperkube", "/root/source")
	output := n.Run("docker", "run", "--rm", "--network=none", "hyperkube", "sh", "-c", "/hyperkube proxy --version && nft --version")
	wantText(t, "the image's programs", output, "Kubernetes "+readRelease(t, dist(t)).Version, "nftables v")
}

func TestLongHyperpackForMacOS(t *testing.T) {
	run(t, "env", "GOOS=darwin", "GOARCH=arm64", "make", "-C", "..", "archive")
	program, err := macho.Open("../build/hyperpack-darwin-arm64/hyperpack")
	must(t, err)
	defer program.Close()
	if program.Cpu != macho.CpuArm64 {
		t.Errorf("it is built for %v", program.Cpu)
	}
}
