//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// row prints one measure beside its peer's, and their ratio.
func row(measure, unit string, ours, peer float64, goal string) {
	fmt.Printf("| %-62s | %7.2f %-3s | %7.2f %-3s | ratio %.3f | %s\n", measure, ours, unit, peer, unit, ours/peer, goal)
}

// loneRow prints a measure that has no peer.
func loneRow(measure, unit string, ours float64, goal string) {
	fmt.Printf("| %-62s | %7.2f %-3s | %11s | %11s | %s\n", measure, ours, unit, "", "", goal)
}

func seconds(work func()) float64 {
	started := time.Now()
	work()
	return time.Since(started).Seconds()
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func medianOf(runs int, measure func() float64) float64 {
	samples := make([]float64, runs)
	for i := range samples {
		samples[i] = measure()
	}
	return median(samples)
}

func megabytes(b *testing.B, path ...string) float64 {
	info, err := os.Stat(filepath.Join(path...))
	must(b, err)
	return float64(info.Size()) / 1e6
}

// packer builds in a folder that has a lock, and a cache with nothing but the Debian packages.
type packer struct {
	b   *testing.B
	dir string
	// peak is the most memory, in MiB, that any build has had.
	peak float64
}

func newPacker(b *testing.B) *packer {
	testnode.Require(b, "time")
	p := &packer{b: b, dir: b.TempDir()}
	run(b, "env", "--chdir", p.dir, hyperpack(b), "build", "--cache-dir=cache", "--only=image/etcd", "--prebuilt", dist(b)+"/bin")
	p.forget()
	return p
}

func (p *packer) forget() {
	for _, name := range []string{"dist", "cache/blobs", "cache/results"} {
		must(p.b, os.RemoveAll(filepath.Join(p.dir, name)))
	}
	// Earlier writes must not be flushed on the next build's time.
	run(p.b, "sync")
}

func (p *packer) build(args ...string) float64 {
	took := seconds(func() {
		run(p.b, "env", slices.Concat([]string{"--chdir", p.dir, "time", "--format=%M", "--output=peak", hyperpack(p.b), "build", "--cache-dir=cache", "--offline"}, args)...)
	})
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(run(p.b, "cat", p.dir+"/peak")), 64)
	must(p.b, err)
	p.peak = max(p.peak, kibibytes/1024)
	return took
}

func (p *packer) cold(args ...string) float64 {
	return medianOf(3, func() float64 {
		p.forget()
		return p.build(args...)
	})
}

// grownPrebuilt returns a bin folder whose binary is followed by this many bytes of copies of itself.
func grownPrebuilt(b *testing.B, extra int64) string {
	bin := b.TempDir()
	dir := filepath.Join(bin, "linux", runtime.GOARCH)
	run(b, "sh", "-ec", `mkdir -p "$1"; find "$0" -maxdepth 1 -type f ! -name '*.tar' -exec cp -t "$1" {} +`, filepath.Dir(hyperkubeIn(dist(b))), dir)
	binary, err := os.ReadFile(dir + "/hyperkube")
	must(b, err)
	file, err := os.Create(dir + "/hyperkube")
	must(b, err)
	hash := sha256.New()
	for left := int64(len(binary)) + extra; left > 0; left -= int64(len(binary)) {
		_, err := io.MultiWriter(file, hash).Write(binary[:min(left, int64(len(binary)))])
		must(b, err)
	}
	must(b, file.Close())
	must(b, os.WriteFile(dir+"/hyperkube.sha256", fmt.Appendf(nil, "%x\n", hash.Sum(nil)), 0o644))
	return bin
}

func BenchmarkRelease(b *testing.B) {
	p, prebuilt := newPacker(b), "--prebuilt="+dist(b)+"/bin"
	upstreamSeconds, upstreamSize := upstreamMethod(b)
	row("--only images,tarball/server : upstream's method", "s", p.cold(prebuilt, "--only=images,tarball/server"), upstreamSeconds, "at most 0.100")
	row("the default release : upstream's method", "s", p.cold(prebuilt), upstreamSeconds, "at most 0.167")
	row("server tarball : upstream's", "MB", megabytes(b, p.dir, "dist/kubernetes-server-linux-"+runtime.GOARCH+".tar.gz"), upstreamSize, "at most 135 MB")
	row("bundle : upstream's server tarball", "MB", megabytes(b, bundleIn(p.dir+"/dist")), upstreamSize, "at most 65 MB")
	loneRow("bundle with the runtime", "MB", megabytes(b, bundleIn(runtimeDist(b))), "at most 95 MB")
	loneRow("the same build again, with --prebuilt", "s", medianOf(5, func() float64 { return p.build(prebuilt) }), "under 1 s")
	loneRow("peak memory of packaging", "MiB", p.peak, "under 128 MiB")
	run(b, "env", "--chdir", p.dir, hyperpack(b), "build", "--cache-dir=cache")
	loneRow("the same build again, without --prebuilt", "s", medianOf(5, func() float64 { return p.build() }), "under 1 s")
}

func BenchmarkTenfoldBinary(b *testing.B) {
	usual, tenfold := newPacker(b), newPacker(b)
	grown := "--prebuilt=" + grownPrebuilt(b, 9*int64(1e6*megabytes(b, hyperkubeIn(dist(b)))))
	usualSeconds := usual.cold("--prebuilt=" + dist(b) + "/bin")
	tenfold.forget()
	row("a binary ten times the size : the real one, time", "s", tenfold.build(grown), usualSeconds, "at most 10")
	row("a binary ten times the size : the real one, peak memory", "MiB", tenfold.peak, usual.peak, "about 1")
}

func BenchmarkOneImage(b *testing.B) {
	p, other := newPacker(b), "--prebuilt="+grownPrebuilt(b, 1)
	ours := medianOf(5, func() float64 {
		p.forget()
		// Another binary leaves the base layer in the cache, and nothing else of use.
		p.build(other, "--only=image/kube-proxy", "--output=other")
		run(b, "sync")
		return p.build("--prebuilt="+dist(b)+"/bin", "--only=image/kube-proxy")
	})
	craneSeconds, craneSize := craneAppend(b)
	row("--only image/kube-proxy, base cached : crane append", "s", ours, craneSeconds, "at most 0.333")
	row("kube-proxy.tar : crane's archive", "MB", megabytes(b, p.dir, "dist", releaseinfo.BinDir(runtime.GOARCH), "kube-proxy.tar"), craneSize, "at most 1")
}

func BenchmarkStartUp(b *testing.B) {
	// A CNI plugin takes its command from the environment.
	b.Setenv("CNI_COMMAND", "VERSION")
	for _, test := range []struct {
		name, alone, goal string
		args              []string
	}{
		{component.Proxy, standalone(b, component.Proxy), "at most 1.1", []string{"--version"}},
		{component.Kubectl, standalone(b, component.Kubectl), "at most 1.1", []string{"version", "--client"}},
		{"bridge", standaloneBridge(b), "at most 30 ms more", nil},
	} {
		milliseconds := func(program string, args ...string) float64 {
			return 1000 * seconds(func() { must(b, exec.Command(program, args...).Run()) })
		}
		var ours, theirs []float64
		for range 61 {
			ours = append(ours, milliseconds(hyperkubeIn(dist(b)), append([]string{test.name}, test.args...)...))
			theirs = append(theirs, milliseconds(test.alone, test.args...))
		}
		measure := strings.Join(slices.Concat([]string{"hyperkube", test.name}, test.args, []string{": standalone"}), " ")
		row(measure, "ms", median(ours), median(theirs), test.goal)
	}
}

// standaloneBridge builds upstream's own CNI plugin, at the version that the release links.
func standaloneBridge(b *testing.B) string {
	dir := b.TempDir()
	run(b, "env", "--chdir", dir, "GOBIN="+dir, "go", "install", "-ldflags=-s -w",
		cniPlugins+"/plugins/main/bridge@"+linkedVersion(readRelease(b, dist(b)), cniPlugins))
	return dir + "/bridge"
}

// BenchmarkNodeMemory sums the proportional set sizes of a control-plane node's six servers.
func BenchmarkNodeMemory(b *testing.B) {
	n := nodeWithBundle(b, dist(b))
	configureNode(n, controlPlane, "KUBE_MODE: units")
	measure := func() (mebibytes float64) {
		n.Reboot()
		n.AwaitReady(n)
		// The collector and the first lists and watches have settled by then.
		time.Sleep(30 * time.Second)
		for _, c := range component.Servers() {
			pss, err := strconv.ParseFloat(n.Shell("awk '/^Pss:/ {print $2}' /proc/$(systemctl show --value -p MainPID "+c.Unit()+")/smaps_rollup"), 64)
			must(b, err)
			mebibytes += pss / 1024
		}
		return mebibytes
	}
	// The monitor is a hyperkube too, and would take a share of the binary's pages.
	n.Run("systemctl", "mask", "--now", "hyperkube-configure.path", "hyperkube-monitor.service")
	ours := measure()
	for _, c := range component.Servers() {
		n.Copy(standalone(b, c.Name), "/usr/bin/"+c.Name)
	}
	row("memory of a node's six servers : as separate programs", "MiB", ours, measure(), "")
}
