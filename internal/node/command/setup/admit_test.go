package setup

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// asTheFirstReleaseLeftIt removes the records that it did not keep.
func (n *testNode) asTheFirstReleaseLeftIt() {
	n.Delete(state.OwnedFile.Path)
	n.Delete(state.ClusterFile.Path)
	n.Delete(state.SettingsFile.Path)
}

func TestWhatAClusterWasMadeWithIsProtected(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		for _, recorded := range []bool{true, false} {
			n, env := newNode(t), master+"KUBE_MODE: "+mode+"\n"
			n.configure(env)
			if !recorded {
				n.asTheFirstReleaseLeftIt()
			}
			for edit, want := range map[string][]string{
				"SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16":                       {"10.96.0.0/12", "10.60.0.0/16", "node reset"},
				"PORTAL_NET: 10.60.0.0/16":                                     {"10.96.0.0/12", "10.60.0.0/16"},
				"KUBE_APISERVER_ARGS: --service-cluster-ip-range=10.60.0.0/16": {"10.96.0.0/12", "10.60.0.0/16"},
				"CLUSTER_IP_RANGE: 10.50.0.0/16":                               {"10.244.0.0/16", "10.50.0.0/16"},
				"KUBE_CONTROLLER_MANAGER_ARGS: --cluster-cidr=10.50.0.0/16":    {"10.244.0.0/16", "10.50.0.0/16"},
				"DNS_DOMAIN: corp.test":                                        {"cluster.local", "corp.test"},
				"ETCD_SERVERS: https://etcd.test:2379":                         {"on this node", "https://etcd.test:2379"},
				"KUBE_APISERVER_ARGS: --etcd-prefix=/other":                    {"/registry", "/other"},
				"ETCD_DATA_DIR: /data/etcd":                                    {"/data/etcd", "the cluster's data is in /var/lib/etcd"},
				"HOSTNAME_OVERRIDE: other":                                     {"node1", "other"},
			} {
				n.wantRefusal(env+edit, want...)
			}
			n.wantRefusal("KUBERNETES_MASTER_NAME: 192.0.2.1", "KUBERNETES_MASTER: true", "now says false")
			n.wantRefusal(master+"KUBE_MODE: kubeadm", "cannot change from "+mode+" to kubeadm")

			n.Write(component.KubeletDropInDir+"/domain.conf", "clusterDomain: corp.test\n")
			if recorded {
				n.wantRefusal(env, "cluster.local", "corp.test")
			}
			n.Delete(component.KubeletDropInDir + "/domain.conf")
			n.configure(env)
			if mode == "units" {
				n.Write("/etc/default/kube-apiserver", "DAEMON_ARGS=--service-cluster-ip-range=10.60.0.0/16\n")
				n.wantRefusal(env, "10.96.0.0/12", "10.60.0.0/16")
			}
		}
	}
}

func TestAKeyThatIsTakenOutKeepsItsValue(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		n := newNode(t)
		n.configure(master + "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16\nCLUSTER_IP_RANGE: 10.50.0.0/16\nDNS_DOMAIN: corp.test\nKUBE_BUILTINS: none\n")
		if !recorded {
			n.asTheFirstReleaseLeftIt()
		}
		before := n.instances()
		n.Write("/proc/sys/kernel/hostname", "renamed-by-dhcp\n")
		if line := n.configure(master); line != "node node1 is Ready" || len(n.restartedSince(before)) > 0 {
			t.Errorf("%s, after restarting %q", line, n.restartedSince(before))
		}
	}
}

func TestASecondIPFamilyMayBeAdded(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	n.configure(master + "SERVICE_CLUSTER_IP_RANGE: 10.96.0.0/12,fd00:96::/112\n")
	n.wantRefusal(master+"SERVICE_CLUSTER_IP_RANGE: 10.96.0.0/12\n", "10.96.0.0/12,fd00:96::/112")
}

func TestAnOutsideEtcdStaysTheDatastore(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		n := newNode(t)
		n.configure(master + "ETCD_SERVERS: https://a.test:2379,https://b.test:2379")
		if !recorded {
			n.asTheFirstReleaseLeftIt()
		}
		n.wantRefusal(master, "at https://a.test:2379,https://b.test:2379", "on this node")
		n.wantRefusal(master+"ETCD_SERVERS: https://c.test:2379", "a.test", "c.test", state.ClusterFile.Path)
		n.configure(master + "ETCD_SERVERS: https://b.test:2379,https://c.test:2379")
		n.configure(master + "ETCD_SERVERS: https://c.test:2379")
	}
}

func TestAClusterThatNeverRanBindsNothing(t *testing.T) {
	n := newNode(t)
	n.Crashes[component.APIServer] = "Error: no such etcd"
	if _, err := n.try(master + "ETCD_SERVERS: https://mistyped.test:2379"); err == nil {
		t.Fatal("set-up passed with no API server")
	}
	delete(n.Crashes, component.APIServer)
	n.configure(master + "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16")
}

func TestARecordOutlivesNoClusterButItsOwn(t *testing.T) {
	former, n := newNode(t), newNode(t)
	former.configure(master + "DNS_DOMAIN: corp.test")
	n.configure(master)
	n.Write(state.ClusterFile.Path, former.Text(state.ClusterFile.Path))
	n.configure(master)
	if text := n.Text(state.ClusterFile.Path) + n.Text(component.KubeletConfigFile); strings.Contains(text, "corp.test") {
		t.Error(text)
	}
}

func TestEtcdsDataMayMoveButNotVanish(t *testing.T) {
	n, env := newNode(t), master+"KUBE_MODE: units\n"
	n.configure(env)
	n.check(n.Units.Do(t.Context(), "stop", "etcd.service"))
	n.check(os.Rename(n.Path("/var/lib/etcd"), n.Path("/var/lib/moved")))
	n.wantRefusal(env, "the cluster's data is gone from /var/lib/etcd")
	n.configure(env + "ETCD_DATA_DIR: /var/lib/moved")

	// At boot an empty etcd is up before set-up looks.
	n.Cluster.Put(fakenode.SystemNamespace, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: "second-uid"}})
	if _, err := n.try(env + "ETCD_DATA_DIR: /var/lib/moved"); err == nil || !strings.Contains(err.Error(), "second-uid, not first-uid") {
		t.Error(err)
	}
}

func TestJoinsThatAreRefused(t *testing.T) {
	first := newNode(t)
	first.configure(master)
	second, env := first.worker(t, "node2", "192.0.2.12")
	second.wantRefusal(master+env, "a worker's token", "remove KUBERNETES_MASTER")
	second.wantRefusal("KUBERNETES_MASTER_NAME: 192.0.2.11", "needs KUBE_JOIN_TOKEN")
	second.wantRefusal(env+"HOSTNAME_OVERRIDE: node1", "the name node1 belongs to another machine", "192.0.2.11", "192.0.2.12")
	for version, want := range map[string]string{"v1.36.3": "may not be newer", "v1.41.0": "more than 3 minor versions older"} {
		first.Cluster.Version = version
		second.wantRefusal(env, want, version, fakenode.Version)
	}
	first.Cluster.Version = "v1.40.0"
	second.configure(env)

	first.Cluster.Version = fakenode.Version
	second.Unpack(treetest.Release("v1.38.0"))
	first.Cluster.Version = fakenode.Version
	second.wantRefusal(env, "may not be newer")
	// Its own token is no contradiction: one kube-env may be made from the other.
	first.configure(master + env)
}

func TestAMachineMayJoinAgainUnderItsName(t *testing.T) {
	first := newNode(t)
	first.configure(master)
	for range 2 {
		again, env := first.worker(t, "node2", "192.0.2.12")
		again.configure(env)
	}
}
