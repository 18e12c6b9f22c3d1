package podnet

import (
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
)

func TestABundledRuntimeDependsOnTheReleasesPluginsUnlessTheHostHasSome(t *testing.T) {
	n := fakenode.New(t)
	n.Write(cri.BundledUnitFile, "")
	n.Write(component.CNIDir+"/bridge", "")
	n.Write(File, must(Config(bothFamilies, 0)))
	if UsesOwnPlugins(n.Machine) {
		t.Error("the host's would be copied")
	}
	if n.Delete("/usr/lib/cni"); !UsesOwnPlugins(n.Machine) {
		t.Error("the host has none")
	}
}
