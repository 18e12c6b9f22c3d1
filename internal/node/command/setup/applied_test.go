package setup

import (
	"slices"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestAFinishedMigrationIsLookedForOnlyAfterAChange(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	lists := func(env string) (resources []string) {
		n.Cluster.API.Intercept = func(r fakeapi.Request) error {
			if r.Verb == "list" && slices.Contains([]string{"persistentvolumes", "clusterrolebindings"}, r.Resource) {
				resources = append(resources, r.Resource)
			}
			return nil
		}
		n.configure(env)
		return resources
	}
	if got := lists(master); len(got) > 0 {
		t.Errorf("a second run lists %q", got)
	}
	if got := lists(master + "KUBELET_ARGS: --v=2\n"); !slices.Contains(got, "persistentvolumes") || !slices.Contains(got, "clusterrolebindings") {
		t.Errorf("a run with another kube-env lists only %q", got)
	}
}

func TestANewProductAloneRestartsNothing(t *testing.T) {
	n := newNode(t)
	release := treetest.Release(fakenode.Version)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		release.Product = &releaseinfo.Product{Name: "shop", Version: version}
		n.Unpack(release)
		before, running, calls := n.instances(), n.Running(), len(n.Changes)
		if n.configure(master); version == "1.0.0" {
			continue
		}
		if len(n.restartedSince(before)) > 0 || !slices.Equal(running, n.Running()) || !slices.Equal(n.Changes[calls:], []string{"patch /api/v1/nodes/node1"}) {
			t.Errorf("it restarted %q, and ran %q", n.restartedSince(before), n.Changes[calls:])
		}
		if labels := n.reconcile().Inventory.Labels; labels["hyperkube/product-version"] != version {
			t.Error(labels)
		}
	}
}
