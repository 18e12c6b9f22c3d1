package moved

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdmove"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

var ip = netip.MustParseAddr

func TestAMemberLooksForTheOthersOnlyUntilTheyKnowItsAddress(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units\n")
	n.Systemctl("stop", "etcd")
	n.MakePair(component.PKIDir+"/etcd/ca", "")
	n.MakePair(component.PKIDir+"/etcd/healthcheck-client", component.PKIDir+"/etcd/ca")
	raft := &n.Cluster.Etcd
	id := raft.Add("node1", "192.0.2.11")
	raft.Add("node2", "198.51.100.12")
	raft.Add("node3", "198.51.100.13")
	raft.Down = []uint64{id}
	n.Must(state.Membership{Stage: state.Voting, ID: id, Peers: []string{"https://192.0.2.12:2379"}}.Write(n.Machine))
	var asked []bool
	round := func() {
		_, err := Follow(t.Context(), n.Machine, func(_ context.Context, _ *machine.Machine, _ netip.Addr, ask bool, _ time.Duration) ([]Peer, error) {
			if asked = append(asked, ask); !ask {
				return nil, nil
			}
			return []Peer{{ip("198.51.100.12"), []netip.Addr{ip("192.0.2.12"), ip("198.51.100.11")}}}, nil
		}, time.Second)
		n.Must(err)
	}
	round() // It has never moved.

	n.Must(state.AddressFile.Write(n.Machine, state.Address{IP: ip("198.51.100.11"), Former: []netip.Addr{ip("192.0.2.11")}}))
	n.Must(state.MoveFile.Write(n.Machine, etcdmove.Move{Address: ip("198.51.100.11")}))
	round()
	if move, _ := state.MoveFile.Read(n.Machine); !maps.Equal(move.Peers, map[netip.Addr]netip.Addr{ip("192.0.2.12"): ip("198.51.100.12")}) {
		t.Errorf("etcd is told of %v", move.Peers)
	}
	round()
	if raft.Members[0].PeerURL != "https://198.51.100.11:2380" || state.MoveFile.Exists(n.Machine) {
		t.Errorf("etcd lists it at %s", raft.Members[0].PeerURL)
	}
	round() // A member is down, so it answers.
	raft.Down = nil
	round()
	if !slices.Equal(asked, []bool{true, false}) {
		t.Errorf("it searched with ask = %v", asked)
	}
}

func TestTheBroadcastAddress(t *testing.T) {
	for subnet, want := range map[string]string{"192.0.2.0/24": "192.0.2.255", "10.1.16.0/20": "10.1.31.255", "192.0.2.8/30": "192.0.2.11"} {
		if got := lastAddress(netip.MustParsePrefix(subnet)); got != ip(want) {
			t.Errorf("%s: got %s", subnet, got)
		}
	}
}
