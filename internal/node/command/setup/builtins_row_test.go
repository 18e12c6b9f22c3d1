package setup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/testkit/fakeapi"
)

const (
	greeterRow  = `{Name: "greeter", Component: "kubelet", Objects: greeter, Namespace: system, Workload: "hyperkube-greeter", OnePerCluster: true},`
	greeterFile = `package builtin

func greeter(Settings) []Object {
	return append(identity(system, "hyperkube-greeter"), newWorkload("greeter", system, "hyperkube-greeter", "8Mi", "greet").onOneNode())
}
`
)

// It compiles itself again with a row and a file added, and then tries that built-in.
func TestABuiltinTakesOneRowAndOneFile(t *testing.T) {
	n := newNode(t)
	if slices.Contains(builtin.All(), "greeter") {
		n.tryGreeter()
		return
	}
	model, err := filepath.Abs("../../../model/builtin")
	n.check(err)
	table, err := os.ReadFile(model + "/table.go")
	n.check(err)
	const top = "return []Row{\n"
	if !bytes.Contains(table, []byte(top)) {
		t.Fatal("the table has moved")
	}
	n.Write("/table.go", strings.Replace(string(table), top, top+greeterRow+"\n", 1))
	n.Write("/greeter.go", greeterFile)
	overlay, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{model + "/table.go": n.Path("/table.go"), model + "/greeter.go": n.Path("/greeter.go")},
	})
	n.check(err)
	n.Write("/overlay.json", string(overlay))
	if out, err := exec.Command("go", "test", "-vet=off", "-overlay", n.Path("/overlay.json"), "-run", "^"+t.Name()+"$").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func (n *testNode) tryGreeter() {
	n.configure(master)
	n.wantWorkloads("dns greeter metrics network storage")
	if node := fakeapi.Node("node1", nil); !n.Cluster.API.Get(node) || node.Labels["hyperkube/greeter"] != "true" {
		n.T.Errorf("the Node's labels are %v", node.Labels)
	}
	n.configure(master + "KUBE_BUILTINS: none")
	n.wantWorkloads("")
	n.Cluster.API.Mutate = nil // No pod becomes ready.
	if _, err := n.try(master + "KUBE_BUILTINS: Greeter"); !strings.Contains(fmt.Sprint(err), "the built-in greeter does not work") {
		n.T.Errorf("with no ready pod: %v", err)
	}
}
