package setup

import (
	"net/netip"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/etcd/damage"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

// moveTo replaces the address of eth0.
func (n *testNode) moveTo(address string) {
	n.Addresses[1].IP, n.Addresses[1].Subnet = netip.MustParseAddr(address), netip.MustParsePrefix(address+"/24").Masked()
}

func (n *testNode) wantAt(address string) {
	n.T.Helper()
	ip, _ := state.ServerFlags(n.Machine, component.Kubelet).Lookup("node-ip")
	if admin := n.Text(component.AdminKubeconfig); ip != address || !strings.Contains(admin, "https://"+address+":6443") {
		n.T.Errorf("want %s, and the kubelet has %s, and admin.conf %.150s", address, ip, admin[strings.Index(admin, "server:"):])
	}
}

func TestALoneControlPlaneFollowsItsInterface(t *testing.T) {
	for _, keys := range []string{"", "NODE_IP: 192.0.2.11\n", "KUBERNETES_MASTER_NAME: 192.0.2.11:6443\n"} {
		n := newNode(t)
		n.configure(master + keys)
		// More moves than the node remembers.
		for _, last := range []string{"1", "2", "3", "4", "5", "6"} {
			n.Pass(2 * forgetAfter)
			n.moveTo("198.51.100." + last)
			n.wantRepaired(keys)
			n.wantAt("198.51.100." + last)
		}
		n.moveTo("192.0.2.11")
		n.configure(master + keys)
		n.wantAt("192.0.2.11")
	}
}

func TestNodeIPIsNotGivenUpForAnotherNetwork(t *testing.T) {
	const env = master + "NODE_IP: 192.0.2.11\n"
	n := newNode(t)
	n.AddAddress("eth0", "192.0.2.99/24")
	n.configure(env)
	n.Addresses = append(n.Addresses[:1], n.Addresses[2:]...)
	n.AddAddress("eth0", "192.0.2.200/32")
	n.AddAddress("eth0", "169.254.7.7/16")
	n.Addresses = append(n.Addresses, machine.Address{IP: netip.MustParseAddr("203.0.113.5"), Device: "eth1", Default: true})
	n.reconcile()
	n.wantAt("192.0.2.11")
}

const units = "KUBE_MODE: units\nKUBE_BUILTINS: none\n"

// three returns the second of three control planes, and its kube-env.
func three(t *testing.T) (*testNode, string) {
	first, env := opened(t, units)
	second := first.another(t, "node2", "192.0.2.12")
	env += "KUBE_MODE: units\n"
	second.configure(env)
	first.Cluster.Etcd.Add("node3", "192.0.2.13")
	second.configure(env)
	return second, env
}

func TestAMemberThatMovesTakesTheEndpointAlong(t *testing.T) {
	const keys = units + "KUBERNETES_MASTER_NAME: 192.0.2.11\n"
	first, env := opened(t, keys)
	first.another(t, "node2", "192.0.2.12").configure(env + "KUBE_MODE: units\n")
	first.moveTo("198.51.100.11")
	first.configure(master + keys)
	first.wantAt("198.51.100.11")
	if url := first.Cluster.Etcd.Members[0].PeerURL; url != "https://198.51.100.11:2380" {
		t.Errorf("etcd lists it at %s", url)
	}
	first.configure(master + keys)
	if stored, _ := state.ReadSettings(first.Machine); stored.Cluster.APIServer != "198.51.100.11:6443" {
		t.Errorf("the cluster's endpoint is %s", stored.Cluster.APIServer)
	}
}

const database = "/var/lib/etcd/member/snap/db"

// damage makes etcd exit for as long as it has this database.
func (n *testNode) damage() {
	n.Write(database, fakenode.DamagedDatabase)
	n.Write("/var/lib/etcd/member/wal/0.wal", "")
	n.Crashes[component.Etcd] = "panic: a bad page"
	n.CrashesWhile = map[string]func() bool{component.Etcd: func() bool { return n.Text(database) == fakenode.DamagedDatabase }}
	n.Pass(repairTimeout)
}

func TestHealingThatFailsAnywhereIsFinishedAndKeepsTheData(t *testing.T) {
	for at, done := 1, false; !done; at++ {
		n, env := three(t)
		old, _ := state.MemberFile.Read(n.Machine)
		n.damage()
		if !healingIsDue(t.Context(), n.Machine) {
			t.Fatal("the reconciler would not heal it")
		}
		n.failAction = at
		_, err := n.try(env)
		stored, _ := state.MemberFile.Read(n.Machine)
		done = err == nil || stored.ID != old.ID && stored.Stage == state.Voting
		n.failAction = 0
		n.Reboot()
		n.Pass(repairTimeout)
		n.configure(env)
		n.wantVoters("node1 node2 node3")
		asides := damage.Asides(n.Machine, "/var/lib/etcd")
		if len(asides) != 1 || n.Text(asides[0]+"/snap/db") != fakenode.DamagedDatabase {
			t.Fatalf("after a failure at %d, the damaged data is in %q", at, asides)
		}
		if stored, _ = state.MemberFile.Read(n.Machine); stored.ID == old.ID || stored.Aside != "" || !n.Exists(etcdguard.File) {
			t.Fatalf("after a failure at %d, the record is %+v", at, stored)
		}
	}
}

func TestAMemberDoesNotHealUnlessThatIsSafe(t *testing.T) {
	for name, each := range map[string]struct {
		change func(*testNode, *fakenode.Raft)
		// says is "" where there is no damage to report.
		says string
	}{
		"another is down":   {func(_ *testNode, r *fakenode.Raft) { r.Down = []uint64{3} }, "no healthy quorum"},
		"the others differ": {func(_ *testNode, r *fakenode.Raft) { r.Hashes = map[uint64]uint32{3: 7} }, "no healthy quorum"},
		"another is healing": {func(_ *testNode, r *fakenode.Raft) {
			r.Add("node4", "192.0.2.14")
			r.Add("node5", "192.0.2.15")
			r.Members[4].Learner = true
		}, "node5 is joining"},
		"it was removed":   {func(_ *testNode, r *fakenode.Raft) { r.Members = append(r.Members[:1], r.Members[2]) }, "was removed"},
		"there is no room": {func(n *testNode, _ *fakenode.Raft) { n.Free["/var/lib/etcd"] = 1 << 20 }, "once there is room"},
		"it keeps happening": {func(n *testNode, _ *fakenode.Raft) {
			for _, time := range []string{"1", "2", "3"} {
				n.Write("/var/lib/etcd/member.damaged-"+time+"/snap/db", "")
			}
		}, "check the disk"},
		"its disk is not mounted": {func(n *testNode, _ *fakenode.Raft) {
			n.check(state.MountsFile.Write(n.Machine, []state.Folder{{Path: "/var/lib/etcd", Mount: "/var/lib/etcd"}}))
		}, ""},
		"its log is away": {func(n *testNode, _ *fakenode.Raft) { n.Delete("/var/lib/etcd/member/wal") }, ""},
		"its disk is full": {func(n *testNode, _ *fakenode.Raft) {
			n.Write(database, "whole")
			n.CrashesWhile, n.Free["/var/lib/etcd"] = nil, 0
			n.Crashes[component.Etcd] = "panic: failed to recover v3 backend from snapshot"
		}, ""},
		"it was stopped": {func(n *testNode, _ *fakenode.Raft) { n.systemctl("stop", "etcd") }, ""},
	} {
		n, _ := three(t)
		n.damage()
		each.change(n, &n.Cluster.Etcd)
		node, _ := state.Read(n.Machine)
		found := damage.Diagnose(t.Context(), n.Machine, node)
		if (found == nil) != (each.says == "") || found != nil && (found.Heals || !strings.Contains(found.Error(), each.says)) {
			t.Errorf("%s: want %q, got %+v", name, each.says, found)
		}
	}
}

func TestAnAlarmHealsOnlyTheMemberThatIsOutvoted(t *testing.T) {
	n, env := three(t)
	raft := &n.Cluster.Etcd
	raft.Alarms = []string{"memberID:2 alarm:CORRUPT"}
	for _, hashes := range []map[uint64]uint32{nil, {1: 7}, {1: 7, 2: 8}} {
		if raft.Hashes = hashes; healingIsDue(t.Context(), n.Machine) {
			t.Errorf("with the hashes %v it would heal", hashes)
		}
	}
	raft.Hashes = map[uint64]uint32{2: 7}
	n.configure(env)
	if len(raft.Alarms) > 0 || len(damage.Asides(n.Machine, "/var/lib/etcd")) != 1 {
		t.Errorf("the alarms are %q:\n%s", raft.Alarms, n.Said())
	}
}
