package state

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

func TestAdmits(t *testing.T) {
	worker := Node{Kubernetes: "v1.36.3", Etcd: "v3.6.8"}
	outsideEtcd := worker
	outsideEtcd.ControlPlane = true
	master := outsideEtcd
	master.Servers = []Server{{Name: component.Etcd}}
	for _, each := range []struct {
		node             Node
		kubernetes, etcd string
		want             string
	}{
		{master, "v1.36.0", "v3.6.5", ""},
		{master, "v1.37.0-rc.1", "v3.7.0", ""},
		{master, "v1.38.0", "v3.7.0", "skips a minor"},
		{master, "v2.36.0", "v3.6.8", "skips a minor"},
		{master, "v1.35.4", "v3.6.8", "to v1.35.4: the stored data is newer"},
		{master, "v1.36.0", "v3.5.21", "to v3.5.21: the stored data is newer"},
		{outsideEtcd, "v1.36.0", "v3.5.21", ""},
		{outsideEtcd, "v1.35.4", "", "to v1.35.4: the stored data is newer"},
		{worker, "v1.35.4", "v3.5.21", ""},
		{worker, "v1.34.0", "", "skips a minor"},
	} {
		err := each.node.Admits(&releaseinfo.Release{Kubernetes: each.kubernetes, Etcd: each.etcd})
		if (err == nil) != (each.want == "") || !strings.Contains(fmt.Sprint(err), each.want) || errors.Is(err, ErrDataTooNew) != strings.Contains(each.want, "is newer") {
			t.Errorf("%+v to %s, etcd %s: want %q, got %v", each.node, each.kubernetes, each.etcd, each.want, err)
		}
	}
}

func TestMotdIsTwoLinesWhateverTheError(t *testing.T) {
	got := Outcome{Failed, "no token\nmore detail"}.motd("v1.37.2")
	if first, second, _ := strings.Cut(got, "\n"); first != "Kubernetes v1.37.2: set-up FAILED: no token" || !strings.HasPrefix(second, "Its log: journalctl") {
		t.Error(got)
	}
}
