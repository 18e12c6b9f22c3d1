package etcd

import (
	"net/netip"
	"os"
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

func TestAMembershipOfFormat1IsReadWhole(t *testing.T) {
	frozen, err := os.ReadFile("testdata/format1-member.json")
	if err != nil {
		t.Fatal(err)
	}
	n := fakenode.New(t)
	n.Write(state.MemberFile.Path, string(frozen))
	stored, err := state.MemberFile.Read(n.Machine)
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, frozen, struct {
		Format int               `json:"format"`
		Data   *state.Membership `json:"data"`
	}{1, stored})
	// Were this text to change, an upgrade would pass for an edit of kube-env.
	env := &kubeenv.Env{APIServerHost: "192.0.2.11", NodeIP: netip.MustParseAddr("192.0.2.12")}
	if keys := render.ClusterKeys(env); keys != stored.Applied {
		t.Errorf("the same kube-env now gives %q", keys)
	}
	if !HasPeers(n.Machine) || n.Apply(t.Context(), ForgetPeers()) != nil || HasPeers(n.Machine) {
		t.Error("HasPeers does not follow the record")
	}
}
