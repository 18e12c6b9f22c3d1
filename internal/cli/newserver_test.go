package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/testkit/releasetest"
)

const gatewayRow = `{
	Name: "gateway", Entry: "gateway", Summary: "Lets traffic in", HasImage: true, HostLink: true, Tarballs: server,
	Server: &Server{
		ControlPlane: true, StartOrder: 25, ArgsKey: "GATEWAY_ARGS", StaticPod: true, CPU: "10m", Memory: "8Mi",
		Health:  Health{Scheme: "http", Host: loopback, Port: 8099, Live: "/alive"},
		Service: Service{Settings: []string{"Nice=5"}},
	},
},
`

// TestAServerTakesOneRow builds a hyperpack whose source differs by one row of the table, and uses it.
// The other half of the recipe, the entry package, is in compile's TestAServerTakesOneEntryPackage.
func TestAServerTakesOneRow(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	p := releasetest.New(t, "")
	table, err := filepath.Abs("../model/component/table.go")
	must(err)
	source, err := os.ReadFile(table)
	must(err)
	const top = "return []Component{\n"
	p.WriteFile("table.go", bytes.Replace(source, []byte(top), []byte(top+gatewayRow), 1))
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{table: p.Path("table.go")}})
	must(err)
	p.WriteFile("overlay.json", overlay)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-overlay", p.Path("overlay.json"), "-o", p.Path("hyperpack"), "hyperpack/cmd/hyperpack")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	info, err := os.ReadFile(p.Path("prebuilt/linux/" + runtime.GOARCH + "/" + compile.InfoFile))
	must(err)
	p.SetPrebuilt(runtime.GOARCH, compile.InfoFile, bytes.Replace(info, []byte(`"components":[`), []byte(`"components":["gateway",`), 1))
	for _, mode := range []string{"pods", "units"} {
		p.WriteFile(mode+".yaml", []byte("KUBERNETES_MASTER: true\nGATEWAY_ARGS: --colour=blue\nKUBE_MODE: "+mode+"\n"))
	}
	for _, args := range []string{
		"build --prebuilt prebuilt --cache-dir cache --only image/gateway,config,bundle,sysv,tarball/server --mirror " + p.Mirror.URL,
		"verify dist", "render dist --env pods.yaml --root pods", "render dist --env units.yaml --root units",
	} {
		cmd := exec.Command(p.Path("hyperpack"), strings.Fields(args)...)
		cmd.Dir, cmd.Env = p.Dir, []string{"HOME=" + p.Dir, "HYPERPACK_SNAPSHOT="}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("hyperpack %s: %v\n%s", args, err, out)
		}
	}
	for name, want := range map[string]string{
		"dist/bin/linux/" + runtime.GOARCH + "/gateway.tar": "Lets traffic in",
		"dist/systemd/gateway.service":                      "Nice=5",
		"dist/manifests/gateway.yaml":                       "/alive",
		"dist/os/init.d/gateway":                            "/usr/bin/gateway",
		"pods/etc/kubernetes/manifests/gateway.yaml":        "--colour=blue",
		"units/etc/kubernetes/args/gateway.env":             "--colour=blue",
		"units/usr/lib/systemd/system/gateway.service":      "ExecStart=/usr/bin/gateway",
	} {
		if data, err := os.ReadFile(p.Path(name)); err != nil || !bytes.Contains(data, []byte(want)) {
			t.Errorf("%s lacks %q (%v)", name, want, err)
		}
	}
	// The release carries the row, so a hyperpack that has never heard of it checks every artefact.
	if out, err := hyperpack("verify", p.Path("dist")).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
