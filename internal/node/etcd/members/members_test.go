package members

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

// cluster is node1, which runs, among members named node2 and so on, whose IDs are their numbers.
type cluster struct {
	*runningnode.Node
	raft *fakenode.Raft
}

func newCluster(t *testing.T, size int, down ...uint64) cluster {
	n := runningnode.New(t, "KUBE_MODE: units\nETCD_ARGS: --name=node1 --advertise-client-urls=https://192.0.2.11:2379 "+
		"--initial-advertise-peer-urls=https://192.0.2.11:2380\n")
	c := cluster{n, &n.Cluster.Etcd}
	n.MakePair(component.PKIDir+"/etcd/ca", "")
	n.MakePair(component.PKIDir+"/etcd/healthcheck-client", component.PKIDir+"/etcd/ca")
	for i := 1; i <= size; i++ {
		name := fmt.Sprint("node", i)
		c.raft.Add(name, fmt.Sprint("192.0.2.1", i))
		if i > 1 {
			c.addNode(name)
		}
	}
	for _, object := range builtin.SettingsObjects(n.Plan.Cluster) {
		n.Cluster.Put(object.Path, object.Body)
	}
	n.Must(state.Membership{Stage: state.Voting, ID: 1}.Write(n.Machine))
	Remember(t.Context(), n.Machine)
	c.raft.Down = down
	return c
}

func (c cluster) addNode(name string) {
	var node corev1.Node
	node.Name = name
	c.Cluster.Put("/api/v1/nodes/"+name, node)
}

func (c cluster) has(path string) bool { return slices.Contains(c.Cluster.Paths(), path) }

func (c cluster) names() string {
	var names []string
	for _, member := range c.raft.Members {
		names = append(names, Member{EtcdMember: member}.Label())
	}
	return strings.Join(names, " ")
}

func (c cluster) remove(name string) error {
	removal, err := ObserveRemoval(c.T.Context(), c.Machine, name)
	if err != nil {
		return err
	}
	actions, err := removal.Plan()
	return errors.Join(err, c.Apply(c.T.Context(), actions...))
}

func (c cluster) leave(force bool) error {
	actions, err := ObserveDeparture(c.T.Context(), c.Machine).Plan(force)
	return errors.Join(err, c.Apply(c.T.Context(), actions...))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %q", err, part)
	}
}

// The fake etcd fails a test whose removal costs the quorum, so this checks both directions.
func TestARemovalIsRefusedExactlyWhenItWouldCostTheQuorum(t *testing.T) {
	for size := 2; size <= 5; size++ {
		for dead := range size {
			var down []uint64
			for i := range dead {
				down = append(down, uint64(size-i))
			}
			for _, id := range slices.Compact([]int{2, size}) {
				c, left := newCluster(t, size, down...), size-dead
				if !slices.Contains(down, uint64(id)) {
					left--
				}
				name := fmt.Sprint("node", id)
				safe := 2*(size-dead) > size && 2*left > size-1
				err := c.remove(name)
				if gone := !strings.Contains(c.names(), name); safe != (err == nil) || gone != safe || c.has("/api/v1/nodes/"+name) == safe {
					t.Errorf("removing %s of %d, with %v down: %v, and the members are %s", name, size, down, err, c.names())
				}
			}
		}
	}
}

func TestRemoveFinishesAfterAnyFailure(t *testing.T) {
	for at := 1; ; at++ {
		c := newCluster(t, 3)
		c.raft.Leader, c.FailAt = 3, at
		err := c.remove("NODE3 ")
		c.FailAt = 0
		c.Must(c.remove("node3"))
		if c.names() != "node1 node2" || c.has("/api/v1/nodes/node3") || !c.Cluster.API.Get(join.DenyPolicy("node3")) || c.raft.Leader == 3 {
			t.Fatalf("after a failure of change %d: %s, %q", at, c.names(), c.Changes)
		}
		if err == nil {
			return
		}
	}
}

func TestRemoveByName(t *testing.T) {
	c := newCluster(t, 3)
	c.addNode("worker")
	c.raft.Members = append(c.raft.Members, machine.EtcdMember{ID: 9, PeerURL: "https://192.0.2.19:2380", Learner: true})
	for name, refusal := range map[string]string{
		"node1": "is this node", "192.0.2.11": "is this node", "workr": "worker", "../secrets": "not a node's name", "": "not a node's name",
	} {
		wantError(t, c.remove(name), refusal)
	}
	c.Must(errors.Join(c.remove("worker"), c.remove("192.0.2.19")))
	if c.names() != "node1 node2 node3" || c.has("/api/v1/nodes/worker") || !c.Cluster.API.Get(join.DenyPolicy("worker")) ||
		!strings.Contains(c.Said(), "it will ask to join again") {
		t.Errorf("the members are %s, after %q", c.names(), c.Changes)
	}
}

func TestLeaving(t *testing.T) {
	c := newCluster(t, 3)
	if !ObserveDeparture(t.Context(), c.Machine).Survives() {
		t.Error("the data would be said to be lost")
	}
	c.Must(errors.Join(c.leave(false), c.leave(false)))
	var stored corev1.ConfigMap
	c.Cluster.Get(builtin.SettingsPath, &stored)
	settings, err := builtin.ReadSettings(&stored)
	c.Must(err)
	if c.names() != "node2 node3" || settings.APIServer != "192.0.2.12:6443" || !slices.Contains(c.Changes, "delete /api/v1/nodes/node1") {
		t.Errorf("the members are %s, at %s, after %q", c.names(), settings.APIServer, c.Changes)
	}

	for _, each := range []struct {
		size           int
		down           []uint64
		refusal, names string
	}{
		{1, nil, "", "node1"}, {2, nil, "", "node2"}, {3, []uint64{1}, "", "node2 node3"},
		{3, []uint64{3}, "first run `hyperkube node remove node3`", "node1 node2 node3"},
		{2, []uint64{2}, "no quorum", "node1 node2"}, {2, []uint64{1, 2}, "no member of etcd answers", "node1 node2"},
	} {
		c := newCluster(t, each.size, each.down...)
		wantError(t, c.leave(false), each.refusal)
		if c.Must(c.leave(true)); c.names() != each.names {
			t.Errorf("%+v: the members are %s", each, c.names())
		}
	}
}

func TestSummary(t *testing.T) {
	for want, c := range map[string]cluster{
		"3 of 3 working; 1 may fail": newCluster(t, 3), "4 of 5 working; 1 may fail": newCluster(t, 5, 1),
		"2 of 2 working; 0 may fail": newCluster(t, 2), "no quorum: node1 has no leader, node2 does not answer": newCluster(t, 2, 2),
		"no member of etcd answers": newCluster(t, 1, 1),
	} {
		if line := Summarise(t.Context(), c.Machine).Line(); !strings.Contains(line, want) {
			t.Errorf("got %q, want %q", line, want)
		}
	}
	if Summarise(t.Context(), fakenode.New(t).Machine) != nil {
		t.Error("a node with no peers has a summary")
	}
}

func TestEnrolling(t *testing.T) {
	const peerURL = "https://192.0.2.14:2380"
	other := machine.EtcdMember{ID: 9, PeerURL: "https://192.0.2.19:2380", Learner: true}
	busy := machine.EtcdMember{ID: 9, Name: "node9", PeerURL: other.PeerURL, ClientURL: "https://192.0.2.19:2379", Learner: true}
	for name, each := range map[string]struct {
		listed  machine.EtcdMember
		id      uint64
		down    []uint64
		refusal string
		waits   bool
	}{
		"the first try":                    {},
		"killed before it recorded its ID": {listed: machine.EtcdMember{ID: 9, PeerURL: peerURL, Learner: true}},
		"dropped meanwhile":                {id: 9},
		"behind a learner that is dead":    {listed: other, waits: true},
		"behind a learner at work":         {listed: busy, refusal: "another is joining: node9", waits: true},
		"with a member down":               {down: []uint64{3}, refusal: "remove node3", waits: true},
		"as a voter that lost its disk":    {listed: machine.EtcdMember{ID: 9, Name: "node4", PeerURL: peerURL}, refusal: "remove node4"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, each.down...)
			if each.listed.ID != 0 {
				c.raft.Members = append(c.raft.Members, each.listed)
			}
			before, start := c.names(), c.Clock.Now()
			c.Must(state.Membership{Stage: state.Joining, ID: each.id}.Write(c.Machine))
			if each.id != 0 {
				c.Write("/data/member/stale", "")
			}
			addLearner := AddLearner{Name: "node4", PeerURL: peerURL, DataDir: "/data", Limit: time.Minute}
			wantError(t, addLearner.Do(t.Context(), c.Machine), each.refusal)
			if waited := c.Clock.Now().Sub(start); waited >= addLearner.Limit/2 != each.waits {
				t.Errorf("it took %s", waited)
			}
			if each.refusal != "" {
				if c.names() != before {
					t.Errorf("the members are %s", c.names())
				}
				return
			}
			c.Must(addLearner.Do(t.Context(), c.Machine))
			stored, _ := state.MemberFile.Read(c.Machine)
			if c.names() != "node1 node2 node3 192.0.2.14" || stored.ID != 4 || !c.raft.Members[3].Learner ||
				strings.Count(stored.InitialCluster, "=") != 4 || c.Exists("/data/member") {
				t.Errorf("the members are %s, and the record is %+v", c.names(), stored)
			}
		})
	}
}

func TestPromoting(t *testing.T) {
	c := newCluster(t, 3, 1)
	c.raft.Members[0].Learner = true
	c.Must(state.UpdateMembership(c.Machine, func(s *state.Membership) { s.Stage = state.Joining }))
	promote := Promote{Node: c.Record, Limit: time.Minute}
	wantError(t, promote.Do(t.Context(), c.Machine), "must be open")
	c.raft.Down = nil
	c.Must(promote.Do(t.Context(), c.Machine))
	if stored, _ := state.MemberFile.Read(c.Machine); c.raft.Members[0].Learner || stored.Stage != state.Voting {
		t.Errorf("%+v, and the record is %+v", c.raft.Members[0], stored)
	}
}

func TestAMemberTellsItsNewAddress(t *testing.T) {
	c := newCluster(t, 3)
	wait := WaitForLeader{Node: c.Record, PeerURL: "https://192.0.2.99:2380", Limit: time.Minute}
	c.Must(errors.Join(wait.Do(t.Context(), c.Machine), wait.Do(t.Context(), c.Machine)))
	if !slices.Equal(c.Changes, []string{"etcd move to " + wait.PeerURL}) {
		t.Errorf("the changes are %q", c.Changes)
	}
}

func TestARecordThatCannotBeWrittenDoesNotStopAReset(t *testing.T) {
	c := newCluster(t, 3)
	c.Delete(state.MemberFile.Path)
	c.Write(state.MemberFile.Path+"/in the way", "")
	if c.Must(recordLeft(t.Context(), c.Machine)); !strings.Contains(c.Said(), "--force") {
		t.Errorf("it said %q", c.Said())
	}
}
