//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
)

// The shop is a product that is built by the commands of vendorPage, and run by those of operatorPage. Its versions 1 and 2 work.
// Version 3 is ready for a moment, and then exits with shopCrash in its log.
const (
	vendorPage   = "docs/vendor/getting-started.md"
	operatorPage = "docs/operator/getting-started.md"
	shopGreeting = "Welcome to Oslo"
	shopCrash    = "cannot read the orders"
)

// shopScript serves the version and the site's greeting, or the orders, which are made up once and kept in a claim.
const shopScript = `version=%d.0.0
if [ "$1" = web ]; then
	[ "$GREETING" != "Crash please" ] || { echo "bad greeting: $GREETING"; exit 1; }
	echo "shop $version: $GREETING" >/www/index.html
	exec busybox httpd -f -p 8080 -h /www
fi
[ $version != 3.0.0 ] || { busybox sleep 3; echo "` + shopCrash + ` for $GREETING"; exit 1; }
[ -s /data/orders ] || { busybox cat /proc/sys/kernel/random/uuid >/data/orders; busybox sync /data/orders; }
echo "orders $version: $(busybox cat /data/orders)" >/www/index.html
exec busybox httpd -f -p 8080 -h /www
`

// storageChart comes before the shop, whose claims it serves. It is upstream's chart of local-path-provisioner,
// with the release's own image. It names its helper's image only in an argument and a ConfigMap.
const (
	storageChart  = "  - {name: storage, chart: charts/storage, values: [storage.yaml]}\n"
	storageValues = "image: {repository: %s, tag: %s}\nstorageClass: {name: shop}\n"
	storageHelper = "  - {from: \"oci:helper\", name: \"docker.io/library/busybox:latest\"}\n"
)

// shopVendor is the folder in which the shop is built.
type shopVendor struct {
	dir  string
	base v1.Image
	// built is the last version that was built.
	built int
	// kubernetes is the version that the spec names, if any.
	kubernetes string
}

func newShopVendor(t *testing.T) *shopVendor {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the manual names the files for amd64")
	}
	v := &shopVendor{dir: t.TempDir()}
	var err error
	v.base, err = tarball.ImageFromPath(testnode.WorkloadArchive(t), nil)
	must(t, err)
	v.writeImage(t, "helper", v.base)

	release := readRelease(t, dist(t))
	const module = "github.com/rancher/local-path-provisioner"
	var source struct{ Dir string }
	must(t, json.Unmarshal([]byte(run(t, "go", "-C", v.dir, "mod", "download", "-json", module+"@"+linkedVersion(release, module))), &source))
	must(t, os.CopyFS(v.dir+"/charts/storage", os.DirFS(source.Dir+"/deploy/chart/local-path-provisioner")))
	must(t, os.CopyFS(v.dir+"/charts/shop", os.DirFS("testdata/shop")))
	v.write(t, "storage.yaml", fmt.Sprintf(storageValues, release.Registry+"/hyperkube", release.Tag))

	// The pins of this checkout, and of its runtime if that was built, let the programs come from the cache.
	pins, err := lock.Read(filepath.Join("..", lock.FileName))
	must(t, err)
	withRuntime, err := lock.Read(filepath.Join(filepath.Dir(hyperpack(t)), "runtime", lock.FileName))
	must(t, err)
	pins.Runtime = withRuntime.Runtime
	must(t, pins.Write(filepath.Join(v.dir, lock.FileName)))

	page, err := os.ReadFile(filepath.Join("..", vendorPage))
	must(t, err)
	block := regexp.MustCompile("(?ms)^```yaml hyperpack.yaml\n(.*?)^```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("%s has no spec", vendorPage)
	}
	v.write(t, spec.FileName, strings.NewReplacer("\ncharts:\n", "\ncharts:\n"+storageChart,
		"\nextraImages:\n", "\nextraImages:\n"+storageHelper).Replace(string(block[1])))
	v.shell(t, commandsOf(t, vendorPage, "key"))
	return v
}

func (v *shopVendor) write(t *testing.T, name, text string) {
	must(t, os.WriteFile(filepath.Join(v.dir, name), []byte(text), 0o644))
}

func (v *shopVendor) shell(t *testing.T, commands string) {
	t.Helper()
	t.Log(run(t, "env", "--chdir", v.dir, goFor(v.kubernetes), "PATH="+filepath.Dir(hyperpack(t))+":"+os.Getenv("PATH"), "sh", "-ec", "exec 2>&1\n"+commands))
}

func (v *shopVendor) writeImage(t *testing.T, name string, image v1.Image) {
	folder, err := layout.Write(filepath.Join(v.dir, name), empty.Index)
	must(t, err)
	must(t, folder.AppendImage(image))
}

func shopFile(version int) string { return fmt.Sprintf("acme-shop-%d.0.0-linux-amd64.run", version) }

// next builds the next version, from 1, and returns its signed file.
func (v *shopVendor) next(t *testing.T) string {
	t.Helper()
	v.built++
	tree, err := fstree.New(fstree.File("shop.sh", 0o644, fstree.Text(fmt.Sprintf(shopScript, v.built))))
	must(t, err)
	var files bytes.Buffer
	must(t, fstree.WriteTar(&files, tree.Entries(), time.Unix(0, 0)))
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return fstree.Bytes(files.Bytes()).Open() })
	must(t, err)
	image, err := mutate.AppendLayers(v.base, layer)
	must(t, err)
	v.writeImage(t, fmt.Sprint("shop-", v.built, ".0.0"), image)
	digest, err := image.Digest()
	must(t, err)
	v.write(t, "shop.yaml", "storageClass: shop\njobImage: example.com/shop@"+digest.String()+"\n")
	v.write(t, "charts/shop/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: shop\nversion: %d.0.0\nappVersion: %[1]d.0.0\n", v.built))

	commands := commandsOf(t, vendorPage, "build")
	if v.built == 2 {
		v.shell(t, `echo '            since2: {type: string}' >>charts/shop/crds/coupon.yaml`)
	}
	if v.built > 1 {
		commands = strings.NewReplacer("1.0.0", fmt.Sprint(v.built-1, ".0.0"), "2.0.0", fmt.Sprint(v.built, ".0.0")).Replace(commandsOf(t, vendorPage, "next"))
	}
	v.shell(t, commands)
	// The next build replaces dist.
	file := filepath.Join(v.dir, shopFile(v.built))
	run(t, "cp", filepath.Join(v.dir, "dist", shopFile(v.built)), file)
	run(t, "cp", "-al", filepath.Join(v.dir, "dist"), filepath.Join(v.dir, fmt.Sprint("dist-", v.built)))
	return file
}

// delta returns the signed delta between two versions that were built.
func (v *shopVendor) delta(t *testing.T, from, to int) string {
	t.Helper()
	name := fmt.Sprintf("acme-shop-%d.0.0-to-%d.0.0.delta", from, to)
	v.shell(t, fmt.Sprintf("hyperpack delta dist-%d dist-%d -o %s --sign-key key.pem", from, to, name))
	return filepath.Join(v.dir, name)
}

// giveShop puts a version's file in root's home, under its own name.
func giveShop(n *testnode.Node, file string) { n.Copy(file, "/root/"+filepath.Base(file)) }

// asThePageSays runs a block of operatorPage in root's home. A kube-env that it writes gets the flags that a test node needs.
func asThePageSays(t *testing.T, n *testnode.Node, label string, variables ...string) string {
	t.Helper()
	n.WriteFile("/root/flags", testnode.KubeEnv(), 0o644)
	commands := strings.ReplaceAll(commandsOf(t, operatorPage, label), ">kube-env\n", ">kube-env; cat flags >>kube-env\n")
	return n.Shell("exec 2>&1; unset KUBECONFIG; cd /root\n" + strings.Join(variables, "\n") + "\n" + commands)
}

// awaitShop waits until both parts of the shop answer one machine at another's address, in this version and with
// this greeting. It returns the orders, which stay the same for as long as the shop keeps its data.
func awaitShop(t *testing.T, from, at *testnode.Node, version int, greeting string) (orders string) {
	t.Helper()
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DialContext: from.Dialer(), DisableKeepAlives: true}}
	get := func(port, prefix string) (string, error) {
		response, err := client.Get("http://" + at.IP + port)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		rest, found := strings.CutPrefix(string(page), prefix)
		if err == nil && !found {
			err = fmt.Errorf("got %q, want %q", page, prefix)
		}
		return rest, err
	}
	testnode.Until(t, fmt.Sprint("version ", version, " of the shop"), func() (err error) {
		if _, err = get(":80", fmt.Sprintf("shop %d.0.0: %s\n", version, greeting)); err == nil {
			orders, err = get(":81", fmt.Sprintf("orders %d.0.0: ", version))
		}
		return err
	})
	return orders
}
