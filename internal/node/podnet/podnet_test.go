package podnet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWriteCoversBothFamiliesAndIsNotTakenForAnotherCNI(t *testing.T) {
	dir := t.TempDir()
	for _, wantChange := range []bool{true, false} {
		if changed, err := Write(dir, []string{"10.244.1.0/24", "fd00:1::/64"}, 1400); err != nil || changed != wantChange {
			t.Fatal(changed, err)
		}
	}
	data, _ := os.ReadFile(filepath.Join(dir, FileName))
	const want = `"mtu":1400,"ipam":{"type":"host-local","ranges":[[{"subnet":"10.244.1.0/24"}],[{"subnet":"fd00:1::/64"}]],"routes":[{"dst":"0.0.0.0/0"},{"dst":"::/0"}]}`
	if !strings.Contains(strings.Join(strings.Fields(string(data)), ""), want) {
		t.Errorf("%s", data)
	}
	for _, each := range []struct{ file, want string }{{"calico-kubeconfig", "."}, {"10-calico.conflist", "10-calico.conflist"}} {
		if err := os.WriteFile(filepath.Join(dir, each.file), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		if other, err := Other(dir); err != nil || filepath.Base(other) != each.want {
			t.Errorf("beside %s: %q, %v", each.file, other, err)
		}
	}
}
