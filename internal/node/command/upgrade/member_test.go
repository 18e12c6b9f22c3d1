package upgrade

import (
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// newMember returns a node whose etcd leads two other members.
func newMember(t *testing.T, mode kubeenv.Mode, version string) *world {
	w := newWorld(t, mode, true, version)
	w.gainPeers()
	return w
}

func (w *world) gainPeers() {
	must(w.t, state.MemberFile.Write(w.Upgrader.Machine, &state.Membership{Stage: state.Voting}))
	for _, name := range []string{"healthcheck-client.crt", "healthcheck-client.key"} {
		w.Write(component.PKIDir+"/etcd/"+name, "")
	}
	w.MakeSharedKeys()
	// The fake's first member is that of the first node to ask.
	w.Write(component.ArgsDir+"/etcd.env", "--name=node1 --advertise-client-urls=https://192.0.2.11:2379 "+w.Text(component.ArgsDir+"/etcd.env"))
	_, err := members.Survey(w.t.Context(), w.Node.Machine)
	must(w.t, err)
	w.Cluster.Etcd.Add("node2", "192.0.2.12")
	w.Cluster.Etcd.Add("node3", "192.0.2.13")
	peers := []string{"https://192.0.2.12:2379", "https://192.0.2.13:2379"}
	must(w.t, state.MemberFile.Write(w.Upgrader.Machine, &state.Membership{Stage: state.Voting, ID: 1, Peers: peers}))
}

func TestALeaderHandsOverBeforeItStops(t *testing.T) {
	for _, mode := range []kubeenv.Mode{kubeenv.Pods, kubeenv.Units} {
		w := newMember(t, mode, base)
		w.Free[dataDir] = 0
		must(t, w.install(patch))
		w.want(patch, base+" "+patch)
		moved := slices.Index(w.Changes, "etcd move the leader to 2")
		if moved < 0 || !strings.HasPrefix(w.Changes[moved+1], "systemctl stop") || w.did("cp ") {
			t.Errorf("%q", w.Changes)
		}
	}
}

func TestAMemberNeverGoesBackToASnapshot(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, older)
	must(t, w.install(base))
	w.gainPeers()
	for _, err := range []error{w.rollback(true), w.rollback(false), w.install(older)} {
		wantError(t, err, "`hyperkube node restore FILE`")
	}
	w.wantNothingStopped()

	prepare := func(t *testing.T) *world {
		w := newMember(t, kubeenv.Pods, base)
		w.broken = patch
		return w
	}
	eachFailure(t, prepare, false, func(w *world) error { return w.install(patch) }, func(w *world, err error) {
		if err == nil || w.whole() != base || w.did("restore") {
			t.Errorf("%q", w.Changes)
		}
	})
}

func TestTheMemberThatAQuorumHangsOnIsNotStopped(t *testing.T) {
	w := newMember(t, kubeenv.Units, base)
	w.Cluster.Etcd.Down = []uint64{3}
	wantError(t, w.install(patch), "would lose its quorum while this node restarts: node3 does not answer")
	w.wantNothingStopped()
	// With the quorum lost, or this member the one that is down, an install may be the cure.
	w.Cluster.Etcd.Down = []uint64{2, 3}
	must(t, w.install(patch))
	w.Cluster.Etcd.Down = []uint64{1}
	must(t, w.rollback(false))
}

func TestTheLastMemberOnAMinorVersionOfEtcdCannotGoBack(t *testing.T) {
	slot := func(tag, version string) *installed.Slot {
		slot := &installed.Slot{}
		slot.ID, slot.Release = tag, &releaseinfo.Release{Tag: tag, Kubernetes: tag, Etcd: version}
		return slot
	}
	for other, stays := range map[string]bool{"3.6.11": false, "3.7.0": true, "": true} {
		v := &move{
			Node: &state.Node{Etcd: "v3.6.11"}, Old: slot(older, "v3.6.11"), Next: slot(base, "v3.7.0"), Shared: true,
			Peers: peers{Own: 1, Roster: members.Roster{
				{EtcdMember: machine.EtcdMember{ID: 1}, Status: machine.EtcdStatus{Version: "3.6.11"}},
				{Status: machine.EtcdStatus{Version: "3.7.0"}}, {Status: machine.EtcdStatus{Version: other}},
			}},
		}
		if kept := slices.Contains(v.back(trying), machine.Action(keep{})); kept != stays || slices.Contains(v.back(switching), machine.Action(keep{})) {
			t.Errorf("beside %q it does %q", other, v.back(trying))
		}
		if stays {
			wantError(t, describeOutcome(v.Next, v, nil, nil), "the node stays on "+base)
		}
	}
}

func TestAMemberRefusesAReleaseThatKnowsOfOnlyOne(t *testing.T) {
	w := newMember(t, kubeenv.Units, patch)
	w.plain = base
	wantError(t, w.install(base), "lacks several control planes")
}

func TestARollingUpgradeFromAnEarlyEtcdIsWarnedOf(t *testing.T) {
	next := &installed.Slot{}
	next.Release = &releaseinfo.Release{Etcd: "v3.7.0"}
	for runs, warnings := range map[string]int{"v3.6.8": 1, "v3.6.11": 0, "v3.7.0": 0} {
		if got := (&move{Node: &state.Node{Etcd: runs}, Next: next}).warnOfOldEtcd(); len(got) != warnings {
			t.Errorf("from %s: %v", runs, got)
		}
	}
}
