package setup

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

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
	addon := applyAddon{defined: []string{"gateway.networking.k8s.io"}}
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
		err := addon.judge(errors.New(said))
		if machine.IsPermanent(err) != (want != "") || !strings.Contains(err.Error(), want) || want != "" && strings.Contains(err.Error(), "CRDs") {
			t.Errorf("%s: %v", said, err)
		}
	}
}

func TestACoreDNSThatKubeadmDoesNotKnowIsStillUpgraded(t *testing.T) {
	const image = "registry.test/coredns/coredns:v1.14.8"
	n := newNode(t)
	n.configure(master)
	release := treetest.Release(fakenode.Version)
	release.Platforms[0].ExtraImages = []releaseinfo.Image{{Name: "coredns", Tags: []string{image}}}
	n.Unpack(release)
	n.Installed["kubeadm"] = func(machine.Command) (string, error) {
		return "", errors.New("unable to get list of changes to the configuration.: start version '1.14.7' not supported")
	}
	for range 2 {
		s, err := n.prepare(master)
		n.check(err)
		n.check(s.run(t.Context(), dnsPhase()))
	}
	var deployment appsv1.Deployment
	n.Cluster.Get("/apis/apps/v1/namespaces/kube-system/deployments/coredns", &deployment)
	if containers := deployment.Spec.Template.Spec.Containers; len(containers) != 1 || containers[0].Image != image || strings.Count(n.Said(), "setting up CoreDNS") != 1 {
		t.Errorf("%+v\n%s", containers, n.Said())
	}
}
