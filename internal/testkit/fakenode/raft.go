package fakenode

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// Raft is the members of a cluster's etcd. The first node to ask its own etcd becomes the first.
type Raft struct {
	Members []machine.EtcdMember
	// Down holds the IDs of those that do not answer.
	Down []uint64
	// Leader is the first member that is up, unless it is set.
	Leader uint64
	// Data is what a snapshot holds.
	Data string
	// Alarms are in every member's status.
	Alarms []string
	// Hashes has those of the members whose data differs.
	Hashes map[uint64]uint32
	// Space is how full the members are, if Quota is set.
	Space EtcdSpace

	// hosts has the node of each member that one runs. The others answer unless they are Down.
	hosts  map[uint64]*Node
	lastID uint64
}

// Add lists a voting member at an address, which no node runs, and returns its ID.
func (r *Raft) Add(name, address string) uint64 {
	return r.add(machine.EtcdMember{
		Name: name, PeerURL: "https://" + address + ":2380", ClientURL: "https://" + address + ":2379",
	}).ID
}

func (r *Raft) add(member machine.EtcdMember) machine.EtcdMember {
	r.lastID++
	member.ID = r.lastID
	r.Members = append(r.Members, member)
	return member
}

func (r *Raft) find(id uint64) int {
	return slices.IndexFunc(r.Members, func(m machine.EtcdMember) bool { return m.ID == id })
}

func (r *Raft) answers(m machine.EtcdMember) bool {
	host := r.hosts[m.ID]
	return m.Name != "" && !slices.Contains(r.Down, m.ID) && (host == nil || host.runs(component.Etcd))
}

// leader returns 0 if there is no quorum.
func (r *Raft) leader() (id uint64) {
	lead := 0
	for _, m := range r.Members {
		switch {
		case m.Learner:
		case r.answers(m):
			lead++
			if id == 0 || m.ID == r.Leader {
				id = m.ID
			}
		default:
			lead--
		}
	}
	if lead <= 0 {
		return 0
	}
	return id
}

// start has a node's running etcd take its place, and returns its ID, or 0 if it has none.
func (r *Raft) start(n *Node) uint64 {
	if !n.runs(component.Etcd) {
		return 0
	}
	peerURL := n.flag(component.Etcd, "initial-advertise-peer-urls")
	if len(r.Members) == 0 {
		r.add(machine.EtcdMember{PeerURL: peerURL})
	}
	for i, m := range r.Members {
		if r.hosts[m.ID] == n || r.hosts[m.ID] == nil && m.PeerURL == peerURL {
			if r.hosts == nil {
				r.hosts = map[uint64]*Node{}
			}
			r.hosts[m.ID] = n
			r.Members[i].Name = n.flag(component.Etcd, "name")
			r.Members[i].ClientURL = n.flag(component.Etcd, "advertise-client-urls")
			return m.ID
		}
	}
	return 0
}

type etcdClient struct {
	*Node
	url string
}

// ask calls do with the member that the URL leads to.
func (c etcdClient) ask(do func(*Raft, machine.EtcdMember) error) error {
	defer c.enter()()
	r := &c.Cluster.Etcd
	for _, host := range r.hosts {
		r.start(host)
	}
	own := r.start(c.Node)
	for _, m := range r.Members {
		if local := c.url == component.EtcdClientURL; (local && m.ID == own || !local && m.ClientURL == c.url) && r.answers(m) {
			return do(r, m)
		}
	}
	return fmt.Errorf("etcd at %s: connection refused", c.url)
}

// change is ask for what needs a quorum.
func (c etcdClient) change(what string, do func(*Raft, machine.EtcdMember) error) error {
	return c.ask(func(r *Raft, asked machine.EtcdMember) error {
		if asked.Learner || r.leader() == 0 {
			return errors.New("etcd: no leader")
		}
		if err := c.Change("etcd", what); err != nil {
			return err
		}
		return do(r, asked)
	})
}

func (c etcdClient) Status(context.Context) (status machine.EtcdStatus, err error) {
	err = c.ask(func(r *Raft, m machine.EtcdMember) error {
		status = machine.EtcdStatus{
			ID: m.ID, Leader: r.leader(),
			Version: "3.7.0", Revision: 1, Size: int64(len(r.Data)), Errors: r.Alarms,
		}
		r.Space.report(&status)
		return nil
	})
	return status, err
}

func (c etcdClient) Hash(context.Context, int64) (hash machine.EtcdHash, err error) {
	err = c.ask(func(r *Raft, m machine.EtcdMember) error {
		hash.Hash = r.Hashes[m.ID]
		return nil
	})
	return hash, err
}

func (c etcdClient) Members(context.Context) (members []machine.EtcdMember, err error) {
	err = c.ask(func(r *Raft, m machine.EtcdMember) error {
		if m.Learner {
			return errors.New("etcd: rpc not supported for learner")
		}
		members = slices.Clone(r.Members)
		return nil
	})
	return members, err
}

func (c etcdClient) AddLearner(_ context.Context, peerURL string) (added machine.EtcdMember, err error) {
	err = c.change("add "+peerURL, func(r *Raft, _ machine.EtcdMember) error {
		if slices.ContainsFunc(r.Members, func(m machine.EtcdMember) bool { return m.Learner || m.PeerURL == peerURL }) {
			return errors.New("etcd: too many learners, or the peer URL exists")
		}
		added = r.add(machine.EtcdMember{PeerURL: peerURL, Learner: true})
		return nil
	})
	return added, err
}

func (c etcdClient) Promote(_ context.Context, id uint64) error {
	return c.change(fmt.Sprint("promote ", id), func(r *Raft, _ machine.EtcdMember) error {
		i := r.find(id)
		if i < 0 || !r.Members[i].Learner || !r.answers(r.Members[i]) {
			return errors.New("etcd: can only promote a learner which is in sync with the leader")
		}
		r.Members[i].Learner = false
		return nil
	})
}

func (c etcdClient) Remove(_ context.Context, id uint64) error {
	return c.change(fmt.Sprint("remove ", id), func(r *Raft, _ machine.EtcdMember) error {
		r.Members = slices.DeleteFunc(r.Members, func(m machine.EtcdMember) bool { return m.ID == id })
		delete(r.hosts, id)
		if r.leader() == 0 {
			c.T.Errorf("removing member %d cost etcd its quorum", id)
		}
		return nil
	})
}

func (c etcdClient) SetPeerURL(_ context.Context, id uint64, peerURL string) error {
	return c.change("move to "+peerURL, func(r *Raft, _ machine.EtcdMember) error {
		if r.find(id) < 0 {
			return errors.New("etcd: member not found")
		}
		r.Members[r.find(id)].PeerURL = peerURL
		return nil
	})
}

func (c etcdClient) MoveLeader(_ context.Context, to uint64) error {
	return c.change(fmt.Sprint("move the leader to ", to), func(r *Raft, asked machine.EtcdMember) error {
		if asked.ID != r.leader() {
			return errors.New("etcd: not leader")
		}
		r.Leader = to
		return nil
	})
}

func (c etcdClient) Snapshot(_ context.Context, to io.Writer) error {
	var data []byte
	if err := c.ask(func(r *Raft, _ machine.EtcdMember) error {
		data = []byte(cmp.Or(r.Data, "etcd's data"))
		return c.Change("etcd snapshot")
	}); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	_, err := to.Write(append(data, sum[:]...))
	return err
}
