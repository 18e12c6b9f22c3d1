//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/lock"
)

// usage is the processor time of a program, and its peak memory.
type usage struct{ seconds, mebibytes float64 }

func measured(b *testing.B, command ...string) (u usage) {
	file := filepath.Join(b.TempDir(), "usage")
	fmt.Print(run(b, "time", append([]string{"--format=%U %S %M", "--output=" + file}, command...)...))
	var user, system, kibibytes float64
	_, err := fmt.Sscan(run(b, "cat", file), &user, &system, &kibibytes)
	must(b, err)
	return usage{user + system, kibibytes / 1024}
}

// deltaRun is a delta that was made, and then installed over the old release by that release's binary.
type deltaRun struct {
	megabytes   float64
	make, apply usage
	// root is the mounted image that has both releases.
	root string
}

func runDelta(b *testing.B, old, next string) (d deltaRun) {
	dir := b.TempDir()
	d.make = measured(b, hyperpack(b), "delta", old, next, "-o", dir+"/delta")
	d.megabytes, d.root = megabytes(b, dir, "delta"), dir+"/root"
	must(b, os.Mkdir(d.root, 0o755))
	must(b, os.Remove(bundleIn(next)))
	run(b, hyperkubeIn(dist(b)), "node", "install", "--root", d.root, bundleIn(old))
	d.apply = measured(b, filepath.Join(d.root, installtree.Binary), "node", "install", "--root", d.root, dir+"/delta")
	return d
}

// peerRun is what a peer makes of the files that differ.
type peerRun struct {
	megabytes float64
	usage
}

// peer runs a command on each changed file whose path matches the pattern. A new file counts whole.
func (d deltaRun) peer(b *testing.B, pattern string, command func(old, next, patch string) []string) (sum peerRun) {
	current, patch := filepath.Join(d.root, installtree.DataDir), filepath.Join(b.TempDir(), "patch")
	for name := range strings.FieldsSeq(run(b, "find", current, "-type", "f", "-path", current+"/"+pattern, "-size", "+0", "-printf", "%P\n")) {
		old, next := current+".previous/"+name, current+"/"+name
		if _, err := os.Stat(old); err != nil {
			sum.megabytes += megabytes(b, next)
		} else if sums := strings.Fields(run(b, "sha256sum", old, next)); sums[0] != sums[2] {
			used := measured(b, command(old, next, patch)...)
			sum.seconds, sum.mebibytes = sum.seconds+used.seconds, max(sum.mebibytes, used.mebibytes)
			sum.megabytes += megabytes(b, patch)
		}
	}
	return sum
}

func printDeltaRows(b *testing.B, title, old, next, goal string) {
	d := runDelta(b, old, next)
	zstd := d.peer(b, "*", func(old, next, patch string) []string {
		return []string{"zstd", "-9", "-qqf", "--patch-from=" + old, next, "-o", patch}
	})
	row(title+" : zstd -9 --patch-from", "kB", 1000*d.megabytes, 1000*zstd.megabytes, goal)
	row("  processor time to make and try it : zstd", "s", d.make.seconds, zstd.seconds, "")
	row("  memory to make it : zstd", "MiB", d.make.mebibytes, zstd.mebibytes, "at most 1536 MiB")
	loneRow("  processor time to install it", "s", d.apply.seconds, "")
	loneRow("  memory to install it", "MiB", d.apply.mebibytes, "at most 150 MiB")
	// bsdiff gets only the binary: on two archives of compressed layers it does not end in any useful time.
	bsdiff := d.peer(b, "hyperkube", func(old, next, patch string) []string { return []string{"bsdiff", old, next, patch} })
	if bsdiff.megabytes > 0 {
		row("  the whole delta : bsdiff of the binary", "kB", 1000*d.megabytes, 1000*bsdiff.megabytes, "")
		row("  processor time to make and try it : bsdiff", "s", d.make.seconds, bsdiff.seconds, "at most 0.250")
		row("  memory to make it : bsdiff", "MiB", d.make.mebibytes, bsdiff.mebibytes, "")
	}
}

// deltaVendor is a folder with this checkout's pins, in which releases are built.
type deltaVendor struct {
	b    *testing.B
	dir  string
	pins *lock.Lock
}

func newDeltaVendor(b *testing.B, lockDir string) *deltaVendor {
	pins, err := lock.Read(filepath.Join(lockDir, lock.FileName))
	must(b, err)
	return &deltaVendor{b, b.TempDir(), pins}
}

func (v *deltaVendor) write(name, text string) {
	must(v.b, os.MkdirAll(filepath.Dir(filepath.Join(v.dir, name)), 0o755))
	must(v.b, os.WriteFile(filepath.Join(v.dir, name), []byte(text), 0o644))
}

func (v *deltaVendor) build(name, spec string, args ...string) string {
	v.write("hyperpack.yaml", spec)
	must(v.b, v.pins.Write(filepath.Join(v.dir, lock.FileName)))
	run(v.b, "env", append([]string{"--chdir", v.dir, hyperpack(v.b), "build", "--only=bundle", "--output=" + name}, args...)...)
	return filepath.Join(v.dir, name)
}

// product builds two versions of a product, whose images differ in a layer of 10 MB.
func (v *deltaVendor) product(spec string, args ...string) (dists [2]string) {
	for i := range dists {
		name := fmt.Sprint("app", i)
		writeImage(v.b, filepath.Join(v.dir, name), name, 10e6)
		dists[i] = v.build(fmt.Sprint("dist", i), fmt.Sprintf(spec+"\nproduct: {name: shop, version: 1.%[1]d.0}\n", i),
			append(args, "--prebuilt="+dist(v.b)+"/bin")...)
	}
	return dists
}

// beforeSecurityUpdates returns the base's packages as Debian has them without its security archive.
func beforeSecurityUpdates(b *testing.B, suite string) []debian.Package {
	none := httptest.NewServer(http.NotFoundHandler())
	defer none.Close()
	mirror, _, _ := strings.Cut(testnode.HostMirror(b), ",")
	client := debian.Client{CacheDir: b.TempDir(), Mirror: mirror + "," + none.URL, Now: time.Now()}
	pins, err := client.Resolve(b.Context(), baseimage.Request(suite, nil, nil, []string{runtime.GOARCH}))
	must(b, err)
	return pins.Packages[runtime.GOARCH]
}

// benchmarkRevision compares a release with the one of a week before, which had an older version of one package.
func benchmarkRevision(b *testing.B, name, spec, lockDir, prebuilt string) {
	v := newDeltaVendor(b, lockDir)
	next := v.build("next", spec+"revision: 2\n", "--prebuilt="+prebuilt+"/bin")
	earlier, named := beforeSecurityUpdates(b, v.pins.Debian.Suite), func(p debian.Package) bool { return p.Name == name }
	locks := []*debian.Lock{v.pins.Debian}
	if v.pins.Runtime != nil {
		locks = append(locks, v.pins.Runtime.Runc)
	}
	for _, pins := range locks {
		packages := pins.Packages[runtime.GOARCH]
		now, then := &packages[slices.IndexFunc(packages, named)], earlier[slices.IndexFunc(earlier, named)]
		if now.Version == then.Version {
			b.Skipf("%s has no security update at present", name)
		}
		fmt.Printf("%s goes from %s to %s\n", name, then.Version, now.Version)
		*now, pins.Date = then, pins.Date.AddDate(0, 0, -7)
	}
	v.pins.Date = v.pins.Date.AddDate(0, 0, -7)
	old := v.build("old", spec, "--prebuilt="+prebuilt+"/bin")
	printDeltaRows(b, name+" raised "+strings.TrimSpace(spec), old, next, fmt.Sprintf("at most %.0f kB", 1000*megabytes(b, baseLayer(b))/3))
}

// BenchmarkDelta takes half an hour, most of it in bsdiff and in compiling the previous patch release of Kubernetes.
func BenchmarkDelta(b *testing.B) {
	testnode.Require(b, "time", "bsdiff", "zstd")
	b.Run("Values", func(b *testing.B) {
		v := newDeltaVendor(b, "..")
		v.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
		v.write("shop/templates/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {greeting: {{ .Values.greeting }} }}\n")
		writeImage(b, v.dir+"/app", "app", 10e6)
		build := func(greeting string, version int) string {
			v.write("shop.yaml", "greeting: "+greeting+"\n")
			return v.build(greeting, fmt.Sprintf("product: {name: shop, version: 1.%d.0}\nextraImages: [\"oci:app\"]\n"+
				"charts: [{name: shop, chart: shop, values: [shop.yaml]}]\n", version))
		}
		printDeltaRows(b, "only a chart's values", build("hello", 0), build("welcome", 1), "at most 50 kB")
	})
	b.Run("Layer", func(b *testing.B) {
		dists := newDeltaVendor(b, "..").product(`extraImages: ["oci:app%d"]`)
		printDeltaRows(b, "a new layer of 10 MB", dists[0], dists[1], "at most 10100 kB")
	})
	b.Run("Debian", func(b *testing.B) { benchmarkRevision(b, "libssl3t64", "", "..", dist(b)) })
	b.Run("Runtime", func(b *testing.B) {
		benchmarkRevision(b, "libc6", "runtime: true\n", filepath.Dir(runtimeDist(b)), runtimeDist(b))
	})
	b.Run("Patch", func(b *testing.B) {
		v := newDeltaVendor(b, "..")
		const line = "\tfor i := range c.eventHandlers {\n\t\tc.logger.V(3).Info(\"Calling handler.OnServiceSynced()\")"
		cloneWithBackports(b, v.dir, backport{
			module: "k8s.io/kubernetes", file: "pkg/proxy/config/config.go", old: line,
			new: "\tif len(c.eventHandlers) == 0 {\n\t\tc.logger.Info(\"No handler is registered for services\")\n\t}\n" + line,
		})
		run(b, "git", "-C", v.dir+"/kubernetes", "format-patch", "--output-directory", v.dir+"/patches", "HEAD~")
		printDeltaRows(b, "three lines in kube-proxy", dist(b), v.build("next", "suffix: acme.1\npatches: [patches/]\n"), "at most 550 kB")
	})
	b.Run("Kubernetes", func(b *testing.B) {
		old := newDeltaVendor(b, "..").build("old", "kubernetes: v1.37.2\n")
		next := newDeltaVendor(b, "..").build("next", "")
		printDeltaRows(b, "v1.37.2 to "+readRelease(b, next).Kubernetes, old, next, "at most bsdiff's of the binary, and 200 kB")
	})
	// This takes 10 GB of disk.
	b.Run("BigImage", func(b *testing.B) {
		v := newDeltaVendor(b, "..")
		writeImage(b, v.dir+"/big", "big", 2e9)
		dists := v.product(`extraImages: ["oci:big", "oci:app%d"]`, "--cache-dir=cache")
		run(b, "rm", "-r", v.dir+"/big", v.dir+"/cache")
		d := runDelta(b, dists[0], dists[1])
		loneRow("a new layer of 10 MB, beside a 2 GB image", "kB", 1000*d.megabytes, "at most 10100 kB")
		loneRow("  memory to make it", "MiB", d.make.mebibytes, "at most 1536 MiB")
		loneRow("  memory to install it", "MiB", d.apply.mebibytes, "at most 150 MiB")
	})
}
