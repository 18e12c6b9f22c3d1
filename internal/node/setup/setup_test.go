package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/record"
)

func TestCheckChangeRefusesToLeaveTheClusterBehind(t *testing.T) {
	data, moved, empty := t.TempDir(), t.TempDir(), t.TempDir()
	for _, dir := range []string{data, moved} {
		if err := os.Mkdir(filepath.Join(dir, "member"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	before := &record.Node{ControlPlane: true, Mode: kubeenv.Pods, EtcdDataDir: data, Servers: []record.Server{{Name: component.Etcd}}}
	for _, each := range []struct {
		settings kubeenv.Env
		want     string
	}{
		{kubeenv.Env{ControlPlane: true, Mode: kubeenv.Units, EtcdDataDir: data}, ""},
		{kubeenv.Env{ControlPlane: true, Mode: kubeenv.Pods, EtcdDataDir: moved}, ""},
		{kubeenv.Env{ControlPlane: true, Mode: kubeenv.Pods, EtcdDataDir: empty}, "the cluster's data is in " + data},
		{kubeenv.Env{ControlPlane: true, Mode: kubeenv.Kubeadm, EtcdDataDir: data}, "cannot change from pods to kubeadm"},
		{kubeenv.Env{Mode: kubeenv.Pods}, "KUBERNETES_MASTER: true"},
	} {
		if err := checkChange(before, &each.settings); (err == nil) != (each.want == "") || !strings.Contains(fmt.Sprint(err), each.want) {
			t.Errorf("want %q, got %v", each.want, err)
		}
	}
}
