package setup

import (
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

// opened returns a control plane as `node token --control-plane` leaves it, and the kube-env that joins another.
func opened(t *testing.T, lines string) (*testNode, string) {
	n := newNode(t)
	n.configure(master + lines)
	n.check(state.Membership{Stage: state.Voting}.Write(n.Machine))
	n.configure(master + lines)
	keys := join.Keys{Members: map[string]string{"node1": "https://192.0.2.11:2379"}, EtcdPrefix: "/registry"}
	n.check(keys.ReadFiles(n.Machine))
	var token join.Token
	n.check(kube.As(n.Machine, pki.SuperAdminKubeconfig, func(admin *kube.Client) (err error) {
		token, err = join.IssueForControlPlane(t.Context(), admin, keys, n.Clock.Now().Add(time.Hour))
		return err
	}))
	return n, master + "KUBERNETES_MASTER_NAME: 192.0.2.11\nKUBE_JOIN_TOKEN: " + token.Text() + "\n"
}

func (n *testNode) another(t *testing.T, name, address string) *testNode {
	other := newNode(t)
	other.Cluster = n.Cluster
	other.SetIdentity(name, address)
	return other
}

func (n *testNode) wantVoters(names string) {
	n.T.Helper()
	roster, err := members.Survey(n.T.Context(), n.Machine)
	n.check(err)
	var got []string
	for _, member := range roster {
		if got = append(got, member.Label()); member.Learner || member.Problem != "" {
			n.T.Errorf("%+v is no working voter", member)
		}
	}
	if strings.Join(got, " ") != names {
		n.T.Errorf("the members are %q, want %s", got, names)
	}
}

func TestAControlPlaneJoins(t *testing.T) {
	first, env := opened(t, "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16\n")
	second := first.another(t, "node2", "192.0.2.12")
	second.configure(env)
	second.wantVoters("node1 node2")
	for _, path := range join.SharedPaths() {
		if first.Text(path) == "" || second.Text(path) != first.Text(path) {
			t.Errorf("%s is not the cluster's", path)
		}
	}
	for _, n := range []*testNode{first, second} {
		manifests := n.Text(component.ManifestDir+"/kube-scheduler.yaml") + n.Text(component.ManifestDir+"/kube-apiserver.yaml")
		for part, want := range map[string]bool{
			"leader-elect=false": false, "backend-batch": false, "master-count": false,
			"10.60.0.0/16": true, "/livez?exclude=etcd": true, "encryption-provider-config": true,
		} {
			if strings.Contains(manifests, part) != want {
				t.Errorf("%s in the manifests: want %t", part, want)
			}
		}
	}
	if admin := second.Text(component.AdminKubeconfig); !strings.Contains(admin, "https://192.0.2.12:6443") {
		t.Errorf("admin.conf depends on another control plane:\n%.100s", admin)
	}
	if strings.Contains(second.Said()+strings.Join(second.did, "\n"), env[len(env)-40:len(env)-1]) {
		t.Error("the token's key was shown")
	}

	// The token is of no more use, and may be taken out.
	before := second.instances()
	for _, env := range []string{env, master + "KUBERNETES_MASTER_NAME: 192.0.2.11\n", master} {
		second.configure(env)
		if restarted := second.restartedSince(before); len(restarted) > 0 {
			t.Errorf("%q restarted %v", env, restarted)
		}
		if stored, _ := state.ReadSettings(second.Machine); stored.Cluster.APIServer != "192.0.2.11:6443" {
			t.Errorf("%q moved the cluster to %s", env, stored.Cluster.APIServer)
		}
	}
}

func TestAJoinThatFailsAnywhereKeepsTheQuorum(t *testing.T) {
	// The members' own tests fail each step of etcd's; these are a sample of the rest, for time's sake.
	for at := 2; ; at += 3 {
		first, env := opened(t, "KUBE_MODE: units\nKUBE_BUILTINS: none\n")
		second := first.another(t, "node2", "192.0.2.12")
		second.failAction = at
		_, err := second.try(env + "KUBE_MODE: units\n")
		if err == nil {
			t.Fatal("the join ended before the promotion was reached")
		}
		roster, err := members.Survey(t.Context(), first.Machine)
		first.check(err)
		first.check(roster.Quorum())
		second.configure(env + "KUBE_MODE: units\n")
		first.wantVoters("node1 node2")
		if len(roster.Voters()) == 2 {
			return
		}
	}
}

func TestJoiningIsRefused(t *testing.T) {
	first, env := opened(t, "")
	second := first.another(t, "node2", "192.0.2.12")
	_, workers := first.worker(t, "node3", "192.0.2.13")
	second.wantRefusal(master+workers, "a worker's token", "--control-plane")
	second.wantRefusal(master+strings.TrimSpace(workers)+"."+strings.Repeat("0", 64), "may not read the cluster's keys")
	second.wantRefusal(env[:len(env)-9]+"00000000\n", "does not decrypt the cluster's keys")
	second.wantRefusal(strings.TrimPrefix(env, master), "is a control plane's")
	second.wantRefusal(strings.Replace(env, "KUBERNETES_MASTER_NAME: 192.0.2.11\n", "", 1), "needs KUBERNETES_MASTER_NAME")
	second.wantRefusal(env+"KUBE_MODE: kubeadm\n", "not for KUBE_MODE kubeadm")
	second.wantRefusal(env+"ETCD_SERVERS: https://192.0.2.9:2379\n", "remove ETCD_SERVERS")
	second.wantRefusal(env+"ETCD_ARGS: --name=mine\n", "set-up chooses etcd's --name")
	second.wantRefusal(env+"KUBE_APISERVER_ARGS: --etcd-prefix=/other\n", "--etcd-prefix=/registry")
	second.wantRefusal(env+"HOSTNAME_OVERRIDE: node1\n", "belongs to another machine")
	first.Cluster.Version = "v1.36.0"
	second.wantRefusal(env, "install the cluster's release")

	second.Write("/var/lib/etcd/member/snap/db", "someone else's")
	second.wantRefusal(env, "move /var/lib/etcd/member away")

	own := newNode(t)
	own.configure(master)
	own.wantRefusal(env, "another cluster", "hyperkube node reset")
}

func TestTheLastEditOfAnyControlPlaneCounts(t *testing.T) {
	first, env := opened(t, "KUBE_POD_NETWORK: vxlan\n")
	second := first.another(t, "node2", "192.0.2.12")
	second.configure(env)
	second.configure(env + "KUBE_POD_NETWORK: routes\n")
	first.configure(master + "KUBE_POD_NETWORK: vxlan\n")
	if stored, _ := state.ReadSettings(first.Machine); stored.Cluster.PodNetwork != "routes" {
		t.Errorf("the first control plane went back to %s", stored.Cluster.PodNetwork)
	}
	if !strings.Contains(first.Said(), "from another control plane") {
		t.Errorf("it did not say that its kube-env does not count:\n%s", first.Said())
	}
}

func TestAnInterruptedEditOutlivesTheReconciler(t *testing.T) {
	first, env := opened(t, "KUBE_POD_NETWORK: vxlan\n")
	second := first.another(t, "node2", "192.0.2.12")
	second.configure(env)
	env += "KUBE_POD_NETWORK: routes\n"
	// Each run comes one action further, until one has recorded its kube-env.
	for before, at := second.Text(state.AppliedFile.Path), 1; second.Text(state.AppliedFile.Path) == before; at++ {
		second.failAction = at
		if _, err := second.try(env); err == nil {
			t.Fatal("the run was not interrupted")
		}
	}
	second.reconcile()
	second.reconcile()
	second.configure(env)
	first.configure(master + "KUBE_POD_NETWORK: vxlan\n")
	if stored, _ := state.ReadSettings(first.Machine); stored.Cluster.PodNetwork != "routes" {
		t.Errorf("the cluster has %s", stored.Cluster.PodNetwork)
	}
}

func TestAMemberSaysWhyItCannotStart(t *testing.T) {
	first, env := opened(t, "")
	second := first.another(t, "node2", "192.0.2.12")
	second.configure(env)
	raft := &first.Cluster.Etcd
	raft.Down = []uint64{raft.Members[0].ID}
	if _, err := second.try(env); err == nil || !strings.Contains(err.Error(), "no quorum: node1 does not answer") {
		t.Errorf("with the other member down: %v", err)
	}
	raft.Down, raft.Members = nil, raft.Members[:1]
	if _, err := second.try(env); err == nil || !strings.Contains(err.Error(), "was removed") {
		t.Errorf("once removed: %v", err)
	}
}

func TestAJoinThroughAMemberThatIsNewerThanTheTokenDoesNotDependOnIt(t *testing.T) {
	first, env := opened(t, "KUBE_BUILTINS: none\n")
	first.another(t, "node2", "192.0.2.12").configure(env)
	third := first.another(t, "node3", "192.0.2.13")
	for range 2 {
		third.configure(strings.Replace(env, "192.0.2.11", "192.0.2.12", 1))
	}
	if admin := third.Text(component.AdminKubeconfig); !strings.Contains(admin, "https://192.0.2.13:6443") {
		t.Errorf("admin.conf depends on another control plane:\n%.100s", admin)
	}
}
