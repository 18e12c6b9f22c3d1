//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const password = "correct-horse-battery-staple"

func makeSecret(n *testnode.Node, name string) {
	n.Kubectl("create", "secret", "generic", name, "--from-literal=password="+password)
}

// wantSecret requires that the API server gives the Secret, and that etcd holds it encrypted, or plain.
func wantSecret(t testing.TB, n *testnode.Node, name string, encrypted bool) {
	t.Helper()
	n.Await(base64.StdEncoding.EncodeToString([]byte(password)), "hyperkube", "kubectl", "get", "secret", name, "--output=json")
	stored := n.Run("hyperkube", "etcdctl", "get", "--print-value-only", "/registry/secrets/default/"+name)
	if strings.HasPrefix(stored, "k8s:enc:secretbox:") != encrypted || strings.Contains(stored, password) == encrypted {
		t.Errorf("encrypted should be %t, and etcd on %s holds the Secret %s as %.200q", encrypted, n.Name, name, stored)
	}
}

// backUp takes a backup, and returns its copy on the host.
func backUp(t testing.TB, n *testnode.Node) string {
	t.Helper()
	file := n.Run("hyperkube", "node", "backup")
	wantText(t, "the backup's mode", n.Run("stat", "--format=%a", file), "600")
	data, err := os.ReadFile(n.LivePath(file))
	kept := filepath.Join(t.TempDir(), "cluster.tar.zst")
	if err == nil {
		err = os.WriteFile(kept, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return kept
}

// spareMachine returns a new machine with a release and a backup, at this address if one is given.
func spareMachine(t testing.TB, address, backup string) *testnode.Node {
	t.Helper()
	n := testnode.New(t, testnode.Containerd)
	if address != "" {
		n.IP = address
	}
	n.Boot()
	copyInstaller(n, dist(t), "bundle.tar.zst")
	n.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
	n.Copy(backup, "/root/cluster.tar.zst")
	return n
}

func restoreCluster(n *testnode.Node, flags ...string) string {
	return n.Shell("hyperkube node restore --yes /root/cluster.tar.zst " + strings.Join(flags, " ") + " 2>&1")
}

// runNewPod requires that a pod from after a restore is scheduled, runs, and is reached by its new Service.
func runNewPod(master, worker *testnode.Node, name string) {
	master.Kubectl("run", name, "--image="+testnode.WorkloadImage, "--expose", "--port=8080",
		`--overrides={"spec":{"nodeSelector":{"kubernetes.io/hostname":"`+worker.Name+`"}}}`)
	awaitWeb(worker, "http://"+master.Kubectl("get", "service", name, "--output=jsonpath={.spec.clusterIP}")+":8080")
}

func TestAClusterReturnsFromABackupOnANewMachine(t *testing.T) {
	t.Parallel()
	lost, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(lost, worker)
	const backups = "/srv/backups"
	disk := mountDisk(lost, backups)
	key, recipients := backupKey(t)
	configureNode(lost, wholeCluster, "KUBE_BUILTINS: storage", "KUBE_BACKUP_DIR: "+backups, recipients)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+lost.IP, "KUBE_JOIN_TOKEN: "+lost.Run("hyperkube", "node", "token"))
	worker.LoadWorkload()
	makeSecret(lost, "saved")
	lost.Kubectl("create", "configmap", "saved")
	wantNoBackupOntoTheRootDisk(t, lost, disk, backups)
	folder, looks := fillVolume(lost, worker)
	lost.Kubectl("annotate", "pvc", "kept", "hyperkube/backup-pause=true")
	file := backUp(t, lost)
	if byHand := run(t, "sh", "-ec", describeFolder, unpackByHand(t, key, file)+"/volumes/"+filepath.Base(folder)); strings.TrimSpace(byHand) != looks {
		t.Errorf("the volume is\n%s\nand age and tar make of it\n%s", looks, byHand)
	}
	lost.Kubectl("exec", "keeper", "--", "sh", "-c", "echo later data >/kept/file")
	kubelet := serverPID(t, worker, "kubelet")

	bootWithoutData(t, lost)()
	lost.Kubectl("get", "configmap", "saved")
	lost.Kubectl("create", "configmap", "too-late")

	lost.PowerCut()
	master := spareMachine(t, lost.IP, file)
	testnode.Link(worker, master)
	wantRefusal(t, master, "pass --identity", "hyperkube", "node", "restore", "--yes", "/root/cluster.tar.zst")
	master.Copy(key, "/root/key.txt")
	t.Log(restoreCluster(master, "--identity=/root/key.txt"))
	master.Await("", "test", "!", "-e", "/var/lib/hyperkube/restoring-volumes.json")
	wantVolumeBack(t, master, worker, folder, looks)

	if found := master.Kubectl("get", "configmaps", "--output=name"); !strings.Contains(found, "saved") || strings.Contains(found, "too-late") {
		t.Errorf("the ConfigMaps are not those of the backup:\n%s", found)
	}
	wantSecret(t, master, "saved", true)
	if database, err := os.ReadFile(master.Path("/var/lib/etcd/member/snap/db")); err != nil || bytes.Contains(database, []byte(password)) {
		t.Errorf("etcd's file holds the password, or cannot be read: %v", err)
	}
	if nodes := strings.Fields(master.Kubectl("get", "nodes", "--output=name")); len(nodes) != 2 {
		t.Errorf("the new machine did not take the old one's place: %v", nodes)
	}
	runNewPod(master, worker, "after")
	if serverPID(t, worker, "kubelet") != kubelet {
		t.Error("the worker's kubelet was restarted")
	}
	master.Run("systemctl", "is-active", "hyperkube-backup.timer")
	wantRemoved(t, master, worker)

	master.PowerCut()
	lost.Boot()
	awaitReplaced(t, worker, lost)
}
