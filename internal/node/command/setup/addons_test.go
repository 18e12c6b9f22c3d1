package setup

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestAnAddonIsAppliedWhenTheClusterLacksIt(t *testing.T) {
	const file, env = component.AddonDir + "/team.yaml", master + "KUBE_ADDONS: team"
	n, release := newNode(t), treetest.Release(fakenode.Version)
	release.Addons = []releaseinfo.Addon{{Name: "team", Manifest: "apiVersion: v1\nkind: Namespace\nmetadata: {name: team}\n"}}
	n.Unpack(release)
	for run, want := range []bool{true, false, true} {
		if run == 2 {
			n.Cluster.Delete(file)
		}
		if n.configure(env); slices.Contains(n.did, "apply "+file) != want {
			t.Errorf("run %d did %q", run, n.did)
		}
	}
}

func TestAnAddonThatCannotPassIsNotRetried(t *testing.T) {
	defined := []string{"gateway.networking.k8s.io"}
	noMatch := func(version string) string {
		return `resource mapping not found: no matches for kind "Thing" in version "` + version + "\"\nensure CRDs are installed first"
	}
	for said, want := range map[string]string{
		noMatch("extensions/v1beta1"):                                 "this cluster has no Thing in extensions/v1beta1",
		noMatch("v1"):                                                 "this cluster has no Thing in v1",
		noMatch("networking.k8s.io/v1beta1"):                          "this cluster has no Thing",
		noMatch("gateway.networking.k8s.io/v1"):                       "",
		noMatch("example.test/v1"):                                    "",
		`The Service "a" is invalid: spec.ports: Required value`:      "spec.ports: Required value",
		`failed calling webhook "a.example.test": connection refused`: "",
	} {
		err := judgeAddon(errors.New(said), defined)
		if machine.IsPermanent(err) != (want != "") || !strings.Contains(err.Error(), want) || want != "" && strings.Contains(err.Error(), "CRDs") {
			t.Errorf("%s: %v", said, err)
		}
	}
}
