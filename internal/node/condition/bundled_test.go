package condition

import (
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
	wantNoFailure(n)
	wantFinding(n, "runtime", "ok: the release's containerd v2.3.7")
}

func TestANodeThatIsNotOnItsReleasesRuntimeIsFound(t *testing.T) {
	n := runningnode.New(t, "CONTAINER_RUNTIME_ENDPOINT: "+cri.BundledEndpoint)
	n.FitBundled()
	wantFinding(n, "runtime", "fail: release "+fakenode.Version+" carries no runtime")
	n.UnpackCarrying(fakenode.Version, "v2.3.7")
	wantFinding(n, "runtime", "fail: the release's runtime is not the one in")
}
