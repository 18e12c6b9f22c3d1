package ospackage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/erofs/go-erofs"
	"github.com/google/go-cmp/cmp"
	"pault.ag/go/debian/version"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/testkit/treetest"
)

var forms = map[string]func(Payload, io.Writer) error{
	"rootfs": Payload.WriteRootfs, "sysext": Payload.WriteSysext, "deb": Payload.WriteDeb, "rpm": Payload.WriteRPM,
}

func sample(t *testing.T, components ...string) Payload {
	release := treetest.Release("v1.37.2", components...)
	release.Created = time.Date(2025, 9, 1, 12, 0, 0, 0, time.UTC)
	return Payload{Release: release, Arch: runtime.GOARCH, Tree: treetest.Tree(t, release), ScratchDir: t.TempDir()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T, p Payload, form string) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, forms[form](p, &out))
	return out.Bytes()
}

// listing maps each file and link to its mode and its bytes or target.
type listing map[string]string

func (l listing) add(name string, mode int64, text string) {
	l[path.Clean(name)] = fmt.Sprintf("%o %s", mode&0o777, text)
}

func (l listing) addTar(header *tar.Header, content io.Reader) error {
	data, err := io.ReadAll(content)
	if header.Typeflag != tar.TypeDir {
		l.add(header.Name, header.Mode, header.Linkname+string(data))
	}
	return err
}

// expectPayload checks that a form holds the payload and these other files, no more.
func expectPayload(t *testing.T, p Payload, got listing, others ...string) {
	t.Helper()
	want := listing{}
	for _, entry := range p.Tree.Entries() {
		switch entry.Kind {
		case fstree.Regular:
			data, err := entry.Content.ReadAll()
			must(t, err)
			want.add(entry.Path, entry.Mode, string(data))
		case fstree.SymbolicLink:
			want.add(entry.Path, entry.Mode, entry.Target)
		}
	}
	for _, other := range others {
		want[other] = got[other]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRootfs(t *testing.T) {
	p, got := sample(t), listing{}
	plain, err := gzip.NewReader(bytes.NewReader(written(t, p, "rootfs")))
	must(t, err)
	archive := tar.NewReader(plain)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		must(t, err)
		must(t, got.addTar(header, archive))
	}
	expectPayload(t, p, got)
}

func TestSysext(t *testing.T) {
	p, got := sample(t), listing{}
	p.Arch, p.Release.Tag = "ppc64le", "v1.37.2_ACME"
	image, err := erofs.Open(bytes.NewReader(written(t, p, "sysext")))
	must(t, err)
	must(t, fs.WalkDir(image, "usr", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		must(t, err)
		text, err := fs.ReadLink(image, name)
		if entry.Type().IsRegular() {
			var data []byte
			data, err = fs.ReadFile(image, name)
			text = string(data)
		}
		got.add(name, int64(info.Mode().Perm()), text)
		return err
	}))
	identity := "usr/lib/extension-release.d/extension-release." + strings.TrimSuffix(path.Base(artefact.Sysext(p.Release, p.Arch)), ".raw")
	dropIn := installtree.UnitDir + "/multi-user.target.d/10-hyperkube.conf"
	expectPayload(t, p, got, identity, dropIn)
	if !strings.Contains(got[identity], "ID=_any\nARCHITECTURE=ppc64-le\n") || !strings.Contains(got[identity], "VERSION_ID=v1.37.2_acme\n") ||
		!strings.Contains(got[dropIn], "Upholds=hyperkube-configure.path") {
		t.Errorf("got %q and %q", got[identity], got[dropIn])
	}
}

func readDeb(t *testing.T, p Payload) (listing, debian.Control) {
	t.Helper()
	p.Arch = "ppc64le"
	deb := debian.Deb{Package: debian.Package{Name: "hyperkube", Version: "1.37.2-1", Arch: "ppc64el"}, File: filepath.Join(t.TempDir(), "deb")}
	must(t, os.WriteFile(deb.File, written(t, p, "deb"), 0o644))
	got := listing{}
	control, err := deb.Read(got.addTar)
	must(t, err)
	return got, control
}

func TestDeb(t *testing.T) {
	p := sample(t)
	got, control := readDeb(t, p)
	expectPayload(t, p, got, "usr/share/doc/hyperkube/copyright", "usr/share/doc/hyperkube/changelog.Debian.gz", "usr/share/lintian/overrides/hyperkube")
	for _, want := range []string{
		"\nDepends: iptables, mount\n", "\nConflicts: kubelet, kubectl, kubernetes-client, kubeadm, etcd-server\n",
		"\nProvides: kubelet (= 1.37.2-1), kubectl (= 1.37.2-1), kubeadm (= 1.37.2-1), etcd-server (= 3.7.0)\n",
	} {
		if !strings.Contains(control.Text, want) {
			t.Errorf("no %q in:\n%s", want, control.Text)
		}
	}
	if copyright := got["usr/share/doc/hyperkube/copyright"]; !strings.Contains(copyright, "https://github.com/kubernetes/kubernetes") {
		t.Errorf("the copyright file names no source:\n%s", copyright)
	}
	_, control = readDeb(t, sample(t, component.Kubelet))
	if !strings.Contains(control.Text, "\nConflicts: kubelet\nReplaces: kubelet\nProvides: kubelet (= 1.37.2-1)\n") {
		t.Errorf("with the kubelet alone:\n%s", control.Text)
	}
}

// The standard library's compressor gives other bytes in Go 1.27 than in 1.26.
func TestTheChangelogIsTheSameWithEveryGo(t *testing.T) {
	const want = "7cfda3959432bfad080b6ed380e28340b18086b92726596730d492570c295f9e"
	if got := fmt.Sprintf("%x", sha256.Sum256(debChangelog(sample(t).Release))); got != want {
		t.Errorf("got the SHA-256 %s with %s; it may change only with the text or the compressor's module", got, runtime.Version())
	}
}

func TestMaintainerScripts(t *testing.T) {
	wanted := map[string][]string{
		"postinst": {
			"configure | abort-remove)",
			"if allowed hyperkube-configure.service restart; then systemctl try-restart ",
			"if allowed hyperkube-configure.service start; then systemctl start ",
		},
		"prerm":  {`allowed "$unit" stop; then systemctl stop `},
		"postrm": {"daemon-reload"},
	}
	entries, err := sample(t).debControlFiles(nil)
	must(t, err)
	for _, entry := range entries {
		script, err := entry.Content.ReadAll()
		must(t, err)
		for _, want := range wanted[entry.Path] {
			check := exec.Command("sh", "-n")
			check.Stdin = bytes.NewReader(script)
			if output, err := check.CombinedOutput(); err != nil || !bytes.Contains(script, []byte(want)) {
				t.Errorf("%v %s; want %q in %s:\n%s", err, output, want, entry.Path, script)
			}
		}
	}
}

func TestRPM(t *testing.T) {
	p, got := sample(t), listing{}
	split := func(data []byte) (header, rest []byte) {
		size := 16 + 16*binary.BigEndian.Uint32(data[8:]) + binary.BigEndian.Uint32(data[12:])
		return data[:size], data[size:]
	}
	signature, rest := split(written(t, p, "rpm")[96:])
	header, packed := split(rest[-len(signature)&7:])
	for _, link := range [][2][]byte{{signature, header}, {header, packed}} {
		if !bytes.Contains(link[0], fmt.Appendf(nil, "%x", sha256.Sum256(link[1]))) {
			t.Error("a header lacks the digest of what follows it")
		}
	}
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	archive, err := io.ReadAll(plain)
	must(t, err)
	var folders []string
	for len(archive) > 0 {
		field := func(i int) int64 {
			number, err := strconv.ParseInt(string(archive[6+8*i:][:8]), 16, 64)
			must(t, err)
			return number
		}
		name, start := string(archive[110:][:field(11)-1]), (110+field(11)+3)&^3
		if mode := field(1); mode&0o100000 != 0 {
			got.add(name, mode, string(archive[start:][:field(6)]))
		} else if name != "TRAILER!!!" {
			folders = append(folders, strings.TrimPrefix(name, "./"))
		}
		archive = archive[(start+field(6)+3)&^3:]
	}
	expectPayload(t, p, got)
	own := []string{
		installtree.DataDir, installtree.UnitDir + "/etcd.service.d", installtree.UnitDir + "/kubelet.service.d",
		"usr/libexec/hyperkube", installtree.CNIDir,
	}
	if !slices.Equal(folders, own) {
		t.Errorf("the package claims the folders %q, and its own are %q", folders, own)
	}

	must(t, p.Tree.Add(fstree.File("usr/huge", 0o644, fstree.Content{Size: 4 << 30})))
	if err := p.WriteRPM(io.Discard); err == nil || !strings.Contains(err.Error(), "less than 4 GiB") {
		t.Errorf("with a huge file: %v", err)
	}
}

func TestFormsAreReproducibleAndLeaveNoLitter(t *testing.T) {
	for form := range forms {
		first, second := sample(t), sample(t)
		second.Release.Created = second.Release.Created.In(time.FixedZone("elsewhere", 3600))
		if !bytes.Equal(written(t, first, form), written(t, second, form)) {
			t.Errorf("%s differs between two runs", form)
		}
		if litter, _ := os.ReadDir(first.ScratchDir); len(litter) > 0 {
			t.Errorf("%s left %v", form, litter)
		}
	}
}

func TestAFileThatCannotBeReadFailsEveryForm(t *testing.T) {
	unreadable := errors.New("unreadable")
	for form, write := range forms {
		p := sample(t)
		must(t, p.Tree.Add(fstree.File("usr/bad", 0o644, fstree.Content{Size: 1, SHA256: "00", Open: func() (io.ReadCloser, error) { return nil, unreadable }})))
		if err := write(p, io.Discard); !errors.Is(err, unreadable) {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestVersionsSortAsReleasesDo(t *testing.T) {
	var previous version.Version
	for _, release := range []releaseinfo.Release{
		{Version: "v1.37.2"}, {Version: "v1.37.2", Revision: 2}, {Version: "v1.37.2", Revision: 10},
		{Version: "v1.37.2+acme-x.2", Revision: 3}, {Version: "v1.37.2+acme-x.10"}, {Version: "v1.37.10"},
		{Version: "v1.38.0-alpha.1"}, {Version: "v1.38.0-rc.1"}, {Version: "v1.38.0-rc.1+acme.1"}, {Version: "v1.38.0"},
	} {
		current, err := version.Parse(artefact.FullVersion(&release))
		must(t, err)
		if version.Compare(previous, current) >= 0 || strings.Contains(current.Version, "-") {
			t.Errorf("%s follows %s", current, previous)
		}
		previous = current
	}
}

func TestSaltPillar(t *testing.T) {
	images := []releaseinfo.Image{{Name: "kube-proxy"}, {Name: "pause"}}
	var got map[string]any
	must(t, yaml.UnmarshalStrict(SaltPillar(&releaseinfo.Release{
		Version: "v1.37.2+acme.1", Tag: "v1.37.2_acme.1-r2", Registry: "registry.test:5000/k8s",
		Platforms: []releaseinfo.Platform{{Arch: "amd64", BinarySHA256: "11", Images: images}, {Arch: "arm64", BinarySHA256: "22", Images: images}},
	}), &got))
	want := map[string]any{
		"hyperkube_version": "v1.37.2+acme.1", "kube_docker_registry": "registry.test:5000/k8s",
		"kube-proxy_docker_tag": "v1.37.2_acme.1-r2", "pause_docker_tag": "v1.37.2_acme.1-r2",
		"hyperkube_source_hash": map[string]any{"amd64": "sha256=11", "arm64": "sha256=22"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
