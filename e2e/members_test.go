//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

func TestLongMembers(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		t.Run(mode, func(t *testing.T) { membersComeAndGo(t, "KUBE_MODE: "+mode) })
	}
}

func wantStatus(n *testnode.Node, text string) {
	n.Await(text, "sh", "-c", "hyperkube node status; true")
}

// wantData requires what the first control plane stored, read through this one's own API server.
func wantData(t *testing.T, n *testnode.Node) {
	t.Helper()
	n = n.For(t)
	n.Await("dmFsdWU=", "kubectl", "get", "secret", "kept", "--request-timeout=10s", "--output=jsonpath={.data.key}")
	n.Await("", "kubectl", "label", "secret", "kept", "--request-timeout=10s", "--overwrite", "through="+n.Name)
}

func membersComeAndGo(t *testing.T, mode string) {
	first, second, third := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(first, second, third)
	configureNode(first, controlPlane, mode)
	first.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=value")
	t.Run("an etcd that cannot be opened is closed again", func(t *testing.T) {
		first := first.For(t)
		first.Run("systemd-run", "--unit=squatter", "--service-type=forking", "busybox", "httpd", "-p", first.IP+":2380")
		defer first.Run("systemctl", "stop", "squatter")
		wantRefusal(t, first, "address already in use", "hyperkube", "node", "token", "--control-plane")
		first.Run("test", "!", "-e", "/var/lib/hyperkube/member.json")
		wantData(t, first)
	})
	token := controlPlaneToken(first)
	lines := append(joinLines(first, token), mode)

	t.Run("the keys are for that token alone, and go with it", func(t *testing.T) { checkKeysAreGuarded(t, first.For(t), token) })
	step(t, "a join that is killed costs no quorum, and stands in nobody's way", func(t *testing.T) {
		first, second, third := first.For(t), second.For(t), third.For(t)
		third.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
		third.Shell(`hyperkube node configure --env /root/kube-env >/root/log 2>&1 &
			until grep -qs initialCluster /var/lib/hyperkube/member.json; do kill -0 $! || { cat /root/log; exit 1; }; sleep 0.01; done
			kill -KILL $!`)
		third.PowerCut()
		wantStatus(first, "learner")
		wantData(t, first)
		second.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
		log := second.Shell("hyperkube node configure --env /root/kube-env --timeout=1m 2>&1")
		t.Log(log)
		wantText(t, "the log", log, "removing the learner", "join a third", "is Ready")
		wantMembers(first, first, second)
		// At its next boot, it finishes by itself.
		third.Boot()
		awaitSetup(third)
		wantMembers(first, first, second, third)
		wantData(t, third)
		t.Log(third.Run("hyperkube", "node", "status"))
		wantStatus(second, "3 of 3 working; 1 may fail")
		if key := token[len(token)-64:]; strings.Contains(log+third.Run("journalctl")+first.Run("journalctl"), key) {
			t.Error("the token's key is in a log")
		}
	})

	first.PowerCut()
	step(t, "without the first, nothing may cost the quorum, and another boots", func(t *testing.T) {
		second, third := second.For(t), third.For(t)
		wantStatus(second, "2 of 3 working; 0 may fail")
		wantRefusal(t, second, "would have no quorum", "hyperkube", "node", "remove", third.Name)
		wantRefusal(t, third, "would have no quorum", "hyperkube", "node", "reset", "--yes")
		third.PowerCut()
		wantStatus(second, "no quorum")
		wantRefusal(t, second, "hyperkube node restore", "hyperkube", "node", "remove", first.Name)
		third.Boot()
		awaitSetup(third)
		wantData(t, third)
		wantData(t, second)
	})

	fourth := nodeWithBundle(t, dist(t))
	testnode.Link(second, fourth)
	step(t, "the dead one is removed and replaced, under its name", func(t *testing.T) {
		second, fourth := second.For(t), fourth.For(t)
		wantText(t, "the result", second.Run("hyperkube", "node", "remove", first.Name), "is out of the cluster")
		wantMembers(second, second, third)
		wantRefusal(t, second, "not found", "kubectl", "get", "node", first.Name)
		fourth.Name = first.Name
		configureNode(fourth, append(joinLines(second, controlPlaneToken(second)), mode, "HOSTNAME_OVERRIDE: "+first.Name)...)
		wantMembers(second, second, third, fourth)
		wantData(t, fourth)
		second.Await(second.IP, "kubectl", "get", "configmap", "cluster-info", "--namespace=kube-public", "--output=yaml")
	})
	t.Run("the removed one comes back, and is told", func(t *testing.T) {
		first := first.For(t)
		first.Boot()
		first.Await("was removed from its cluster", "journalctl", "--unit=hyperkube-configure")
		first.Run("hyperkube", "node", "reset", "--yes")
		wantStatus(second.For(t), "3 of 3 working")
	})
	step(t, "reset takes out the leader", func(t *testing.T) {
		second, third := second.For(t), third.For(t)
		second.Shell(`id=$(hyperkube etcdctl member list | grep ', ` + third.Name + `,' | cut -d, -f1)
			for url in ` + second.IP + " " + third.IP + " " + fourth.IP + `; do
				hyperkube etcdctl --endpoints=https://$url:2379 --cacert=/etc/kubernetes/pki/etcd/ca.crt --cert=/etc/kubernetes/pki/etcd/peer.crt \
					--key=/etc/kubernetes/pki/etcd/peer.key move-leader $id && exit
			done`)
		t.Log(third.Shell("hyperkube node reset --yes 2>&1"))
		wantStatus(second, "2 of 2 working")
		wantRefusal(t, second, "not found", "kubectl", "get", "node", third.Name)
		third.Shell("test ! -e /var/lib/etcd/member && test ! -e /etc/kubernetes/pki/ca.key && test ! -e /var/lib/hyperkube/member.json")
		wantData(t, second)
	})
	t.Run("a removed worker stays out until it has a new token", func(t *testing.T) { checkWorkerIsRemoved(t, second.For(t), third.For(t)) })
}

func checkKeysAreGuarded(t *testing.T, n *testnode.Node, token string) {
	read := func(as, of string) string {
		n.WriteFile("/root/header", "Authorization: Bearer "+as[:23], 0o600)
		return n.Run("curl", "--silent", "--cacert", "/etc/kubernetes/pki/ca.crt", "--header", "@/root/header",
			"https://127.0.0.1:6443/api/v1/namespaces/kube-system/secrets/bootstrap-token-"+of[:6])
	}
	wantText(t, "the answer to its own token", read(token, token), "hyperkube-keys")
	wantText(t, "the answer to a worker's token", read(n.Run("hyperkube", "node", "token"), token), "Forbidden")
	sealed := n.Shell("kubectl get secret -n kube-system bootstrap-token-" + token[:6] + " -o jsonpath='{.data.hyperkube-keys}' | base64 -d")
	if len(sealed) < 2000 || strings.Contains(sealed, "ca.key") {
		t.Errorf("the keys are not sealed: %.100q", sealed)
	}
	brief := n.Run("hyperkube", "node", "token", "--control-plane", "--ttl=5s")
	n.Await("", "sh", "-ec", `all=$(kubectl get secrets,roles,rolebindings -n kube-system -o name); ! echo "$all" | grep "token-$0"`, brief[:6])
}

// wantRemoved removes a worker that runs, and requires that it cannot come back.
func wantRemoved(t *testing.T, master, worker *testnode.Node) {
	master.Run("hyperkube", "node", "remove", worker.Name)
	master.Await("", "sh", "-ec", `echo '{"apiVersion":"v1","kind":"Node","metadata":{"name":"'$0'"}}' |
		kubectl create -f- --dry-run=server --as=system:node:$0 --as-group=system:nodes 2>&1 | grep 'this node was removed'`, worker.Name)
	worker.Run("systemctl", "restart", "kubelet")
	worker.Await("this node was removed", "journalctl", "--unit=kubelet", "--lines=200")
	wantRefusal(t, master, "not found", "kubectl", "get", "node", worker.Name)
}

func checkWorkerIsRemoved(t *testing.T, master, worker *testnode.Node) {
	join := func(flags string) {
		configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Shell("hyperkube node token "+flags))
		master.AwaitReady(worker)
	}
	join("")
	wantRemoved(t, master, worker)
	worker.Run("hyperkube", "node", "reset", "--yes")
	join("--allow " + worker.Name)
}

func TestLongReleasedClusterGrows(t *testing.T) {
	testnode.Require(t, "git", "make")
	first := nodeWithBundle(t, filepath.Join(released(t), "dist"))
	configureNode(first, wholeCluster, "SERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16")
	first.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=value")
	url := deployWeb(first, first)
	next := repack(t, "revision: 2", "--only=bin,bundle")
	first.Copy(bundleIn(next), "/root/next.tar.zst")
	// After this the released installer keeps no copy of the data, so the new set-up does.
	controlPlaneToken(first)
	first.Run("hyperkube", "node", "install", "/root/next.tar.zst")
	first.Shell("test -s /var/lib/hyperkube/before-upgrade/*.backup")
	awaitVerification(first)

	// Both at once, as machines that a cloud starts would.
	second, third := nodeWithBundle(t, next), nodeWithBundle(t, next)
	testnode.Link(first, second, third)
	lines := joinLines(first, controlPlaneToken(first))
	second.WriteKubeEnv(lines...)
	third.WriteKubeEnv(lines...)
	awaitSetup(second)
	awaitSetup(third)
	wantMembers(first, first, second, third)
	awaitWeb(first, url)

	first.PowerCut()
	wantData(t, second)
	wantData(t, third)
	// The controllers and the scheduler have moved too.
	awaitWeb(third, deployWeb(second, third))
}
