package verify_test

import (
	"archive/tar"
	"debug/elf"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
)

var everyTarget = []string{"default", "kind", "rootfs", "sysext", "deb", "rpm", "salt", "sysv"}

// buildOnly builds one target into a folder of its own.
func buildOnly(t *testing.T, p *releasetest.Project, target string) string {
	p.Options.OutDir = t.TempDir()
	return p.Build(target)
}

func TestEveryTargetOfTwoPlatformsIsWhole(t *testing.T) {
	p := releasetest.New(t, "platforms: [linux/amd64, linux/s390x]\nrevision: 3\nsuffix: acme.1\nregistry: example.com/k8s")
	// The mirror's made-up programs would be for amd64 on every platform.
	packages := debiantest.BasePackages()
	for _, deb := range packages {
		for i, file := range deb.Files {
			if strings.HasPrefix(file.Text, elf.ELFMAG) {
				deb.Files[i] = debiantest.Regular(file.Name, "#!/bin/sh\n")
			}
		}
	}
	p.Mirror.Publish(packages...)
	wantWhole(t, p.Build(everyTarget...))
}

func TestASuffixInUpperCaseIsWholeInEveryTarget(t *testing.T) {
	wantWhole(t, releasetest.New(t, "suffix: ACME-Lab.1").Build(everyTarget...))
}

func TestAnUnusualSpecIsWhole(t *testing.T) {
	p := releasetest.New(t, "")
	img, err := random.Image(100, 2)
	must(t, err)
	config, err := img.ConfigFile()
	must(t, err)
	img, err = mutate.ConfigFile(img, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: config.RootFS})
	must(t, err)
	must(t, tarball.WriteToFile(p.Path("extra.tar"), name.MustParseReference("example.com/dns:v1"), img))
	p.WriteFile("addon.yaml", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"))
	p.SetSpec(`components: [kubelet, proxy, scheduler]
compression: zstd
extraImages: ["docker-archive:extra.tar"]
addons: {logging: addon.yaml}
images:
  kube-scheduler: {base: scratch}
  hyperkube: {base: "docker-archive:extra.tar"}
  kube-proxy: {logFile: /var/log/kube-proxy.log}`)
	dist := p.Build("default", "rpm", "sysv")
	wantWhole(t, dist)

	const bundle = "hyperkube-linux-" + arch + ".tar.zst"
	c := verifytest.NewCopy(t, dist)
	c.Write(bundle, within("usr/lib/hyperkube/extra-image-1.tar", within("blobs/*/*", flip))(t, bundle, c.Read(bundle)))
	c.Reseal()
	wantProblem(t, check(t, c.Dir), bundle, "extra-image-1.tar: blobs/sha256/", "does not match its digest")
}

// Each target is built alone, so this also covers releases built with --only.
func TestEachKindOfArtefactIsCaught(t *testing.T) {
	t.Parallel()
	ours, stale := releasetest.New(t, "suffix: new"), releasetest.New(t, "suffix: old")
	for _, kind := range []struct{ target, pattern, wrongTag string }{
		{"bin", binDir + "build.json", "describes v1.37.3+old"},
		{"image/kube-proxy", binDir + "kube-proxy.tar", "kube-proxy:v1.37.3_old"},
		{"image/pause", binDir + "pause.docker_tag", "v1.37.3_old"},
		{"images", "images-*.tar", "etcd:v1.37.3_old"},
		{"oci", "oci/index.json", "etcd:v1.37.3_old"},
		{"tarball/server", "kubernetes-server-*", "etcd.docker_tag"},
		{"tarball/node", "kubernetes-node-*", "v1.37.3+old"},
		{"tarball/client", "kubernetes-client-*", "v1.37.3+old"},
		{"config", "manifests/etcd.yaml", "etcd:v1.37.3_old"},
		{"config", "systemd/kubelet.service", "part of v1.37.3_old"},
		{"config", "kubernetes-manifests.tar.gz", "kube-proxy:v1.37.3_old"},
		{"bundle", "hyperkube-*.zst", "etcd:v1.37.3_old"},
		{"sbom", "sbom/etcd-*", "etcd:v1.37.3_old"},
		{"kind", "kind/*", "kube-scheduler:v1.37.3_old"},
		{"rootfs", "os/*-rootfs.tar.gz", "describes v1.37.3_old"},
		{"sysext", "os/*/*.raw", "SYSEXT_VERSION_ID"},
		{"deb", "os/*.deb", "describes hyperkube_1.37.3+old-1"},
		{"rpm", "os/*.rpm", "hyperkube-1.37.3+old-1"},
		{"salt", "os/*.sls", "v1.37.3_old"},
		{"sysv", "os/init.d/kubelet", "part of v1.37.3_old"},
	} {
		t.Run(strings.ReplaceAll(kind.pattern, "*", ""), func(t *testing.T) {
			dist, other := buildOnly(t, ours, kind.target), buildOnly(t, stale, kind.target)
			file := only(t, dist, kind.pattern)
			wantWhole(t, dist)

			c := verifytest.NewCopy(t, dist)
			c.Flip(file)
			wantNamed(t, c, file, "SHA-256")

			c.Remove(file)
			wantProblem(t, check(t, c.Dir), file, "missing")
			// A target that has lost its only file from the lists as well is one that was not built.
			if c.Reseal(); len(c.Files()) > 0 && kind.target != "images" {
				wantProblem(t, check(t, c.Dir), file, "missing")
			}

			c = verifytest.NewCopy(t, dist)
			if c.Take(other, only(t, other, kind.pattern), file); kind.target == "oci" {
				c.Take(other, "oci", "oci")
			}
			c.Resum()
			wantNamed(t, c, file, kind.wrongTag)
			c.Reseal()
			wantNamed(t, c, file, kind.wrongTag)
		})
	}
}

// wantNamed is wantProblem for damage that may also show in a file that describes or copies this one.
func wantNamed(t *testing.T, c verifytest.Copy, file, reason string) {
	t.Helper()
	report := check(t, c.Dir)
	for _, problem := range report.Problems {
		if problem.File == file && strings.Contains(problem.String(), reason) {
			return
		}
	}
	t.Errorf("want a problem of %s with %q; got %+v", file, reason, report.Problems)
}

func TestDamageBehindMatchingSums(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	dists := map[string]string{}
	add := func(e entry) edit { return entries(func(all []entry) []entry { return append(all, e) }) }
	change := func(name string, set func(*entry)) edit {
		return entries(func(all []entry) []entry {
			set(&all[slices.IndexFunc(all, func(e entry) bool { return e.Name == name })])
			return all
		})
	}
	otherArch := func(t testing.TB, _ string, _ []byte) []byte { return releasetest.Program(t, "v1.37.3", "ppc64le") }
	const nodeBin, data = "kubernetes/node/bin/", "usr/lib/hyperkube/"
	for _, damage := range []struct {
		target, pattern string
		edit            edit
		want            string
	}{
		{"bin", binDir + "kubectl.sha256", flip, "instead of"},
		{"image/etcd", binDir + "etcd.tar", within("blobs/*/*", flip), "does not match its digest"},
		{"image/etcd", binDir + "etcd.tar", within("blobs/*/*", nil), "missing"},
		{"image/etcd", binDir + "etcd.tar", within("manifest.json", replace("3.7.0-0", "3.6.0-0")), "manifest.json: it has the tag registry.k8s.io/etcd:3.6.0-0"},
		{"image/etcd", binDir + "etcd.tar", within("manifest.json", replace(`"Layers":["`, `"Layers":["x`)), "is not the one in index.json"},
		{"image/etcd", binDir + "etcd.tar", within("index.json", replace("3.7.0-0", "3.6.0-0")), "lacks the image registry.k8s.io/etcd:3.7.0-0"},
		{"image/etcd", binDir + "etcd.tar", within("index.json", replace(`image.name":"`, `image.name":"x`)), "names one image both"},
		{"image/etcd", binDir + "etcd.tar", within("index.json", replace(`"`+arch+`"`, `"riscv64"`)), "not filed under that platform"},
		{"image/etcd", binDir + "etcd.tar", within("oci-layout", replace("1.0.0", "2.0.0")), "oci-layout"},
		{"image/etcd", binDir + "etcd.tar", add(file("repositories", "{}")), "does not belong"},
		{"oci", "oci/index.json", replace("etcd:v1.37.3", "etcd:v1.37.1"), "lacks the image registry.k8s.io/etcd:v1.37.3"},
		{"oci", "oci/index.json", swap("/etcd:", "/pause:"), "has the ID"},
		{"tarball/server", "*.gz", within("kubernetes/server/bin/images-*", within("blobs/*/*", flip)), ".tar: blobs/sha256/"},
		{"tarball/node", "*.gz", within(nodeBin+"hyperkube", flip), "not the release's one hyperkube"},
		{"tarball/node", "*.gz", within(nodeBin+"kube-log-runner", otherArch), "built for ppc64le, not for " + arch},
		{"tarball/node", "*.gz", within(nodeBin+"kubelet", nil), "kubelet: it is missing"},
		{"tarball/node", "*.gz", within("kubernetes/LICENSES/*", nil), "LICENSES: it is missing"},
		{"tarball/node", "*.gz", change(nodeBin+"hyperkube", func(e *entry) { e.Mode = 0o644 }), "not executable"},
		{"tarball/node", "*.gz", change(nodeBin+"kubelet", func(e *entry) { e.Linkname = "kube-log-runner" }), "links to kube-log-runner"},
		{"tarball/node", "*.gz", add(file("etc/profile", "")), "etc/profile: it does not belong"},
		{"tarball/client", "*.gz", flip, "cannot be unpacked"},
		{"tarball/client", "*.gz", func(_ testing.TB, _ string, data []byte) []byte { return data[:len(data)-4] }, "unexpected EOF"},
		{"kind", "kind/*", change("kubernetes/server/bin/kubelet", func(e *entry) {
			e.Typeflag, e.Linkname, e.data = tar.TypeSymlink, "kubectl", nil
		}), "should be a regular file"},
		{"bundle", "*.zst", within(data+"images.tail", replace("pause:3.10.2", "pause:3.10.1")), "images.tail: index.json: it lacks the image registry.k8s.io/pause:3.10.2"},
		{"bundle", "*.zst", within("usr/bin/hyperkube", flip), "images.tail: blobs/sha256/"},
		{"bundle", "*.zst", within(data+"release.json", replace("v1.14.6", "v1.14.5")), "differs from the release's own"},
		{"bundle", "*.zst", within("usr/lib/motd.d/*", flip), "not the file that contents.json lists"},
		{"rootfs", "os/*", add(file("usr/bin/sudo", "")), "usr/bin/sudo: it does not belong"},
		{"deb", "os/*", flip, "data.tar.gz"},
		{"rpm", "os/*", replace("systemctl", "systemdtl"), "header does not match its digest"},
		{"rpm", "os/*", flip, "cannot be unpacked"},
		{"sysext", "os/*/*", replace("ExecStart=/usr/bin/etcd", "ExecStart=/usr/bin/true"), "starts [/usr/bin/true]"},
		{"config", "*.gz", within("kubernetes/manifests/etcd.yaml", replace("bin/etcd", "bin/sh")), "starts [/usr/local/bin/sh]"},
		{"config", "*.gz", within("kubernetes/manifests/etcd.yaml", replace("hostNetwork", "hostNet")), "not a pod"},
		{"config", "*.gz", within("kubernetes/systemd/etcd.service", replace("Restart=", "#Restart=")), "not the release's systemd/etcd.service"},
		{"sbom", "sbom/etcd-*", replace(`"versionInfo": "1.0-1"`, `"versionInfo": "1.0-2"`), "lacks the package"},
		{"sbom", "sbom/programs-*", replace(`"name": "stdlib"`, `"name": "other"`), "lacks the module stdlib"},
	} {
		t.Run(damage.target+" "+damage.want, func(t *testing.T) {
			if dists[damage.target] == "" {
				p.Options.OutDir = p.Path("dist-" + strings.ReplaceAll(damage.target, "/", "-"))
				dists[damage.target] = p.Build(damage.target)
			}
			c := verifytest.NewCopy(t, dists[damage.target])
			file := only(t, c.Dir, damage.pattern)
			c.Write(file, damage.edit(t, file, c.Read(file)))
			c.Reseal()
			wantProblem(t, check(t, c.Dir), file, damage.want)
		})
	}
}

func swap(a, b string) edit {
	return func(_ testing.TB, _ string, data []byte) []byte {
		return []byte(strings.NewReplacer(a, b, b, a).Replace(string(data)))
	}
}

func TestAnIndexThatMisdescribesTheRelease(t *testing.T) {
	const archive = binDir + "etcd.tar"
	dist := releasetest.New(t, "").Build("bin", "image/etcd")
	for _, damage := range []struct {
		edit       func(*releaseinfo.Release)
		file, want string
	}{
		{func(r *releaseinfo.Release) { r.Tag = "v1.37.1" }, releaseinfo.FileName, "do not follow"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Images[0].Tags = nil }, releaseinfo.FileName, "its image etcd"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Arch = "../.." }, releaseinfo.FileName, "architecture"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Images = nil }, releaseinfo.FileName, "describes no image"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Modules[0].Version = "go1" }, releaseinfo.FileName, "Go modules"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Packages[0].Version = "9" }, archive, "var/lib/dpkg/status: it lacks the package"},
		{func(r *releaseinfo.Release) { r.Platforms[0].Images[0].Digest = "sha256:0" }, archive, "has the digest"},
	} {
		c := verifytest.NewCopy(t, dist)
		c.Reseal(damage.edit)
		wantProblem(t, check(t, c.Dir), damage.file, damage.want)
	}

	// Every copy of the binary is then held to be another one, the one in the image too.
	c := verifytest.NewCopy(t, dist)
	c.Reseal(func(r *releaseinfo.Release) { r.Platforms[0].BinarySHA256 = strings.Repeat("0", 64) })
	wantNamed(t, c, archive, "usr/local/bin/hyperkube: it is not the release's one hyperkube")
}

func TestALinkThatBecameACopy(t *testing.T) {
	c := verifytest.NewCopy(t, releasetest.New(t, "").Build("bin"))
	c.Write(binDir+"kubelet", c.Read(binDir+"hyperkube"))
	wantProblem(t, check(t, c.Dir), binDir+"kubelet", "should be a link to hyperkube")
	c.Remove(binDir + "kubelet")
	must(t, os.Symlink("pause", c.Path(binDir+"kubelet")))
	wantProblem(t, check(t, c.Dir), binDir+"kubelet", "links to pause")
}
