package setup

import (
	"slices"
	"testing"

	"hyperpack/internal/testkit/fakeapi"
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
