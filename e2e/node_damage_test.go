//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const etcdDatabase = etcdMember + "/snap/db"

// damageDatabase overwrites all of the file but its two headers, and returns what it then holds.
func damageDatabase(t testing.TB, n *testnode.Node) []byte {
	t.Helper()
	data, err := os.ReadFile(n.Path(etcdDatabase))
	must(t, err)
	const headers = 2 * 4096
	copy(data[headers:], bytes.Repeat([]byte("bad sector"), len(data)/10))
	must(t, os.WriteFile(n.Path(etcdDatabase), data, 0o600))
	return data
}

// storeMarker puts a new text in etcd, and returns it once the member has it in the files that match.
func storeMarker(t testing.TB, n *testnode.Node, files string) string {
	t.Helper()
	marker := rand.Text()
	n.Await("OK", "hyperkube", "etcdctl", "put", "/marker/"+rand.Text(), marker)
	n.Await("", "sh", "-c", "grep --quiet "+marker+" "+files)
	return marker
}

// flipMarker changes one bit of each copy of the marker, in place.
func flipMarker(t testing.TB, n *testnode.Node, files, marker string) {
	t.Helper()
	names, err := filepath.Glob(n.Path(files))
	must(t, err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		must(t, err)
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		must(t, err)
		for _, at := range regexp.MustCompile(marker).FindAllIndex(data, -1) {
			_, failed := file.WriteAt([]byte{marker[0] ^ 1}, int64(at[0]))
			err = errors.Join(err, failed)
		}
		must(t, errors.Join(err, file.Close()))
	}
}

// damageLog spoils a record in the write-ahead log of an etcd that runs, and then kills it.
func damageLog(t testing.TB, n *testnode.Node) {
	t.Helper()
	const logs = etcdMember + "/wal/*.wal"
	flipMarker(t, n, logs, storeMarker(t, n, logs))
	n.Run("kill", "-KILL", serverPID(t, n, "etcd"))
}

func awaitFailure(n *testnode.Node, want string) string {
	return n.Await(want, "sh", "-c", "! hyperkube node status 2>&1")
}

// awaitHealed waits until a member has set its data aside and works again. It returns the folder.
func awaitHealed(n *testnode.Node) string {
	aside := n.Await("damaged", "sh", "-c", "ls -d "+etcdMember+".damaged-*")
	n.Await("3 of 3 working", "hyperkube", "node", "status")
	return aside
}

func TestLongALoneDamagedEtcdNamesItsBackup(t *testing.T) {
	t.Parallel()
	lone := nodeWithBundle(t, dist(t))
	configureNode(lone, controlPlane)
	lone.Kubectl("create", "configmap", "saved")
	file := lone.Run("hyperkube", "node", "backup")
	followRemedy := func(t *testing.T, n *testnode.Node, what string) {
		status := awaitFailure(n, what)
		t.Log(status)
		command := regexp.MustCompile("`(hyperkube node restore [^`]*" + regexp.QuoteMeta(file) + "[^`]*)`").FindStringSubmatch(status)
		if command == nil {
			t.Fatalf("it names no command with %s", file)
		}
		n.Shell(command[1] + " --yes")
		n.Kubectl("get", "configmap", "saved")
		n.Await("", "hyperkube", "node", "status")
	}
	step(t, "its log, while it runs", func(t *testing.T) {
		n := lone.For(t)
		logOnFailure(t, n)
		damageLog(t, n)
		followRemedy(t, n, "is damaged: its write-ahead log")
	})
	step(t, "its database, at a boot", func(t *testing.T) {
		n := lone.For(t)
		logOnFailure(t, n)
		n.PowerCut()
		damageDatabase(t, n)
		n.Boot()
		n.Await("is damaged", "sh", "-c", "cat /run/motd.d/*")
		n.Await(file, "journalctl", "--boot", "--unit=hyperkube-configure")
		followRemedy(t, n, "is damaged: its database")
	})
	step(t, "an etcd that exits for another reason is not damaged", func(t *testing.T) {
		n := lone.For(t)
		n.WriteFile("/root/kube-env", testnode.KubeEnv(controlPlane, "ETCD_ARGS: --cert-file=/etc/hostname"), 0o600)
		said := failureOf(t, n, "hyperkube node configure --env kube-env") + awaitFailure(n, "etcd")
		if !strings.Contains(said, "PEM data") || strings.Contains(said, "damaged") {
			t.Errorf("it says:\n%s", said)
		}
	})
}

// Not in parallel, like the other tests of three control planes.
func TestLongControlPlanesHealAndMove(t *testing.T) {
	// A member that misses a few hundred writes needs a snapshot, as one does after hours with the defaults.
	const etcdArgs = "ETCD_ARGS: --snapshot-catchup-entries=20 --corrupt-check-time=10s"
	planes := []*testnode.Node{nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))}
	first, second, third := planes[0], planes[1], planes[2]
	testnode.Link(first, second, third)
	configureNode(first, wholeCluster, "KUBE_BUILTINS: network", "NODE_IP: "+first.IP, "KUBERNETES_MASTER_NAME: "+first.IP, etcdArgs)
	token := controlPlaneToken(first)
	for _, n := range planes[1:] {
		configureNode(n, append(joinLines(first, token), "KUBE_MODE: units", etcdArgs)...)
	}
	url := deployWeb(first, first)
	// Each step leaves a write behind, and ends with all of them on every member and the workload in reach.
	var written []string
	try := func(name string, harm func(t *testing.T)) {
		step(t, name, func(t *testing.T) {
			logOnFailure(t, planes...)
			written = append(written, fmt.Sprint("before-step-", len(written)))
			first.For(t).Await("", "sh", "-c", "kubectl create configmap $0 || kubectl get configmap $0", written[len(written)-1])
			harm(t)
			wantMembers(first.For(t), planes...)
			for _, n := range planes {
				n := n.For(t)
				n.Await("https://"+n.IP+":2380", "hyperkube", "etcdctl", "member", "list")
				awaitMoved(n)
				wantText(t, n.Name+"'s copy", n.Run("hyperkube", "etcdctl", "get", "--consistency=s", "--keys-only", "--prefix", "/registry/configmaps/"), written...)
				awaitWeb(n, url)
			}
		})
	}

	try("a damaged database heals, but only once there is a quorum", func(t *testing.T) {
		second, third := second.For(t), third.For(t)
		third.PowerCut()
		second.PowerCut()
		damaged := damageDatabase(t, second)
		second.Boot()
		t.Log(awaitFailure(second, "no healthy quorum"))
		second.Shell("! ls -d " + etcdMember + ".damaged-*")
		third.Boot()
		if kept, err := os.ReadFile(second.Path(awaitHealed(second) + "/snap/db")); !bytes.Equal(kept, damaged) {
			t.Errorf("the damaged file was not kept as it was: %v", err)
		}
		wantText(t, "the findings", second.Await("", "hyperkube", "node", "check"), "has healed from the other members")
	})
	try("a damaged log heals while the machine runs", func(t *testing.T) {
		damageLog(t, first.For(t))
		awaitHealed(first.For(t))
	})
	try("a leader whose data differs raises the alarm, and heals", func(t *testing.T) {
		third := third.For(t)
		leadEtcd(third)
		marker, pid := storeMarker(t, third, etcdDatabase), serverPID(t, third, "etcd")
		third.Run("kill", "-STOP", pid)
		flipMarker(t, third, etcdDatabase, marker)
		third.Run("kill", "-CONT", pid)
		awaitHealed(third)
		wantText(t, "set-up's log", third.Run("journalctl", "--unit=hyperkube-configure"), "it differs from that of the other members")
		wantText(t, "the healed copy", third.Run("hyperkube", "etcdctl", "get", "--consistency=s", "--prefix", "/marker/"), marker)
	})
	try("the first moves to another subnet while it runs, with the old address in kube-env", func(t *testing.T) {
		moved := moveRunning(t, first, "198.51.100.41")
		second.For(t).Await(moved.IP+":6443", "kubectl", "get", "configmap", "hyperkube", "--namespace=kube-system", "--output=yaml")
	})
	try("one moves across a power cut, and has fallen far behind", func(t *testing.T) {
		second.For(t).PowerCut()
		third.For(t).Await("", "sh", "-ec", "for i in $(seq 250); do hyperkube etcdctl put /filler $i; done")
		bootAt(t, second, "192.0.2.142").Await("applied snapshot", "journalctl", "--boot", "--unit=etcd")
	})
	try("all move at once, and one starts late", func(t *testing.T) {
		for _, n := range planes {
			n.For(t).PowerCut()
		}
		bootAt(t, first, "203.0.113.41")
		bootAt(t, second, "203.0.113.42").Await("2 of 3 working", "sh", "-c", "hyperkube node status || true")
		bootAt(t, third, "203.0.113.43")
	})
}
