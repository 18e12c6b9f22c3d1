package condition

import (
	"strings"
	"testing"

	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func TestABareMachineLacksNothingThatItsReleaseCarries(t *testing.T) {
	n := runningnode.Planned(t, "")
	n.MakeBare()
	delete(n.Installed, "iptables")
	delete(n.Installed, "ctr")
	n.UnpackCarrying(fakenode.Version, "v2.3.7")
	lines := found(t, n.Machine)
	for check, line := range lines {
		if strings.HasPrefix(line, "fail") {
			t.Errorf("%s: %s", check, line)
		}
	}
	if !strings.Contains(lines["runtime"], "the release's containerd v2.3.7") {
		t.Error(lines["runtime"])
	}
}

func TestANodeThatIsNotOnItsReleasesRuntimeIsFound(t *testing.T) {
	n := runningnode.New(t, "CONTAINER_RUNTIME_ENDPOINT: "+cri.BundledEndpoint)
	n.FitBundled()
	if line := found(t, n.Machine)["runtime"]; !strings.Contains(line, "fail: release "+fakenode.Version+" carries no runtime") {
		t.Error(line)
	}
	n.UnpackCarrying(fakenode.Version, "v2.3.7")
	if line := found(t, n.Machine)["runtime"]; !strings.Contains(line, "fail: the release's runtime is not the one in") {
		t.Error(line)
	}
}
