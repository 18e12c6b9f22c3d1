//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
)

// mountRoot mounts the last partition of the baked disk for reading, and returns where.
func mountRoot(t *testing.T, workstation *testnode.Node) string {
	var disk struct {
		PartitionTable struct {
			SectorSize int64
			Partitions []struct{ Start int64 }
		}
	}
	must(t, json.Unmarshal([]byte(workstation.Run("sfdisk", "--json", example+"/node.raw")), &disk))
	table, dir := disk.PartitionTable, t.TempDir()
	options := fmt.Sprint("ro,loop,offset=", table.Partitions[len(table.Partitions)-1].Start*table.SectorSize)
	run(t, "mount", "-o", options, workstation.Path(example+"/node.raw"), dir)
	t.Cleanup(func() { run(t, "umount", "--lazy", dir) })
	return dir
}

// identityOfAMachine prints a line for each thing that must be one machine's alone: its value, and what it is.
const identityOfAMachine = `
echo "$(cat /etc/machine-id) machine-id"
echo "$(hostname) host-name"
echo "$(kubectl get nodes --output=name) Node"
echo "$(kubectl get namespace kube-system --output=jsonpath={.metadata.uid}) cluster"
hyperkube etcdctl member list --write-out=fields | sed -nE 's/^"(ClusterID|MemberID)" : (.*)/\2 etcd-\1/p'
find /etc/ssh -name 'ssh_host_*' -exec sha256sum {} +
find /etc/kubernetes/pki /var/lib/kubelet/pki /etc/kubernetes/*.conf -type f ! -name has-data.json -exec sha256sum {} +
`

// twinsShareNoIdentity boots the disk's files as two test nodes, which takes a fraction of an emulator's time.
func twinsShareNoIdentity(t *testing.T, workstation *testnode.Node) {
	root := mountRoot(t, workstation)
	var twins []*testnode.Node
	for range 2 {
		n := testnode.New(t, testnode.Bare)
		n.Flash(root)
		n.FitBundledRuntime()
		// A test node has no console, clock or disk of its own, and no link that networkd manages.
		for _, unit := range []string{"firstboot", "timesyncd", "repart", "boot-update", "networkd-wait-online"} {
			must(t, os.Symlink("/dev/null", n.Path("/etc/systemd/system/systemd-"+unit+".service")))
		}
		n.WriteFile("/etc/credstore/"+installtree.KubeEnvCredential, testnode.KubeEnv(controlPlane), 0o600)
		n.Boot()
		twins = append(twins, n)
	}
	var identities []string
	for _, n := range twins {
		awaitSetup(n)
		n.Await("", "systemctl", "is-active", "ssh.service")
		identity := n.Shell(identityOfAMachine)
		wantText(t, "the identity", identity, "node/"+n.Run("hostname")+" Node", "etcd-ClusterID", "etcd-MemberID",
			"ssh_host_ed25519_key", "pki/ca.key", "pki/sa.key", "pki/etcd/ca.key", "admin.conf")
		identities = append(identities, identity)
	}
	t.Log(identities[0])
	for line := range strings.SplitSeq(identities[0], "\n") {
		if strings.Contains("\n"+identities[1]+"\n", "\n"+line+"\n") {
			t.Errorf("both machines have %s", line)
		}
	}

	n := twins[0]
	const name = "cat /etc/machine-id /etc/ssh/*.pub; hostname"
	before := n.Shell(name)
	n.Reboot()
	awaitSetup(n)
	if after := n.Shell(name); after != before {
		t.Errorf("a second boot changed the machine from\n%s\nto\n%s", before, after)
	}
}
