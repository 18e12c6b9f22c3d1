//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/pack/spec"
)

// databaseTemplate adds a real database to the shop: an etcd, from the release's own image.
const databaseTemplate = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}, annotations: {hyperkube/backup-pause: "true"}}
    spec:
      containers:
        - {name: db, image: %q, command: [/hyperkube, etcd, --data-dir=/data/etcd], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
`

// migratingCommand has version 2 of the orders migrate at each start, to data on which version 1 does not run.
const migratingCommand = `[sh, -c, "if [ {{ .Chart.AppVersion }} != 1.0.0 ]; then : >/data/migrated; elif [ -e /data/migrated ]; then exit 1; fi;
            exec sh /shop.sh orders"]`

// newDatabaseVendor is the shop on the built-in storage, with a database and a migration.
func newDatabaseVendor(t *testing.T) *shopVendor {
	v, release := newShopVendor(t), readRelease(t, dist(t))
	edit := func(name string, pairs ...string) {
		text, err := os.ReadFile(filepath.Join(v.dir, name))
		must(t, err)
		v.write(t, name, strings.NewReplacer(pairs...).Replace(string(text)))
	}
	edit(spec.FileName, storageChart, "", storageHelper, "")
	edit("charts/shop/templates/orders.yaml", "{{ .Values.storageClass }}", "local-path", "[sh, /shop.sh, orders]", migratingCommand,
		"      containers:", "      terminationGracePeriodSeconds: 1\n      containers:")
	v.write(t, "charts/shop/templates/db.yaml", fmt.Sprintf(databaseTemplate, release.Registry+"/hyperkube:"+release.Tag))
	return v
}

func inDatabase(args ...string) []string {
	return append([]string{"kubectl", "exec", "--namespace=shop", "db-0", "--", "/hyperkube", "etcdctl", "--endpoints=http://127.0.0.1:2379"}, args...)
}

func shopFolder(master *testnode.Node, claim string) string {
	volume := master.Kubectl("get", "--namespace=shop", "persistentvolumeclaim", claim, "--output=jsonpath={.spec.volumeName}")
	return master.Kubectl("get", "persistentvolume", volume, "--output=jsonpath={.spec.local.path}")
}

// writeNoise writes a file that does not compress, at little cost.
func writeNoise(n *testnode.Node, file string, mebibytes int) {
	n.Shell(fmt.Sprintf("head -c 32M /dev/urandom >/root/noise; for i in $(seq %d); do cat /root/noise; done >%s", mebibytes/32, file))
}

var (
	copyingProcess = regexp.MustCompile("node\x00(backup|restore|volumes|monitor)\x00|kubectl\x00.*\x00exec\x00")
	// helpingProcess runs for a part of a backup or a restore, and copies no volume.
	helpingProcess = regexp.MustCompile("node\x00configure\x00|etcd\x00__")
	memoryLine     = regexp.MustCompile(`(?m)^(RssAnon|RssFile|VmHWM):\s+(\d+)`)
)

// watchMemory samples a node's processes that copy volumes, the monitor among them, until the result is called.
// That requires that each stayed under 200 MiB, and all together too. They share the pages of one binary.
func watchMemory(t *testing.T, n *testnode.Node, what string) func() {
	proc, stop, done := n.LivePath("/proc"), make(chan struct{}), make(chan struct{})
	var largest, together int
	go func() {
		defer close(done)
		for {
			var own, shared int
			commands, _ := filepath.Glob(proc + "/[0-9]*/cmdline")
			for _, file := range commands {
				command, _ := os.ReadFile(file)
				if !copyingProcess.Match(command) && !helpingProcess.Match(command) {
					continue
				}
				status, _ := os.ReadFile(filepath.Dir(file) + "/status")
				kibibytes := map[string]int{}
				for _, line := range memoryLine.FindAllStringSubmatch(string(status), -1) {
					kibibytes[line[1]], _ = strconv.Atoi(line[2])
				}
				if largest = max(largest, kibibytes["VmHWM"]); copyingProcess.Match(command) {
					own, shared = own+kibibytes["RssAnon"], max(shared, kibibytes["RssFile"])
				}
			}
			together = max(together, own+shared)
			select {
			case <-stop:
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(stop)
		<-done
		t.Logf("%s on %s: the largest process took %d MiB, and all together %d MiB", what, n.Name, largest>>10, together>>10)
		if largest == 0 || max(largest, together) >= 200<<10 {
			t.Errorf("%s on %s should take under 200 MiB", what, n.Name)
		}
	}
}

// checkKilledPause kills a backup while this pod is paused.
func checkKilledPause(t *testing.T, master, holder *testnode.Node, pod string) {
	uid := master.Kubectl("get", "--namespace=shop", "pod", pod, "--output=jsonpath={.metadata.uid}")
	freezer := holder.Run("find", "/sys/fs/cgroup", "-path", "*/freezer/*pod"+uid+"/freezer.state", "-o", "-path", "*/cgroup/kubepods/*pod"+uid+"/cgroup.freeze")
	isFrozen := func() bool {
		text, err := os.ReadFile(holder.LivePath(freezer))
		must(t, err)
		return string(text) == "FROZEN\n" || string(text) == "1\n"
	}
	killer := master.Command(t.Context(), "sh", "-c", "hyperkube node backup --pause /root/killed.age >/root/killed.log 2>&1 & read now; kill -KILL $!")
	trigger, err := killer.StdinPipe()
	must(t, err)
	must(t, killer.Start())
	for deadline := time.Now().Add(4 * time.Minute); !isFrozen(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s was never paused:\n%s", pod, master.Run("cat", "/root/killed.log"))
		}
	}
	must(t, errors.Join(trigger.Close(), killer.Wait()))
	// On another node, the process that has paused the pod lives on, and may notice at once.
	if holder.Name == master.Name && !isFrozen() {
		t.Error("the copy had ended before the kill")
	}
	testnode.Until(t, pod+" to run again", func() error {
		if isFrozen() {
			return fmt.Errorf("%s says that it is frozen", freezer)
		}
		return nil
	})
	master.Run("test", "!", "-e", "/root/killed.age")
}

func TestLongWholeBackup(t *testing.T) {
	t.Parallel()
	mebibytes, err := strconv.Atoi(cmp.Or(os.Getenv("VOLUME_MIB"), "2048"))
	must(t, err)
	key, recipients := backupKey(t)
	vendor := newDatabaseVendor(t)
	files := []string{vendor.next(t), vendor.next(t)}
	machine := func() *testnode.Node {
		n := testnode.Start(t, testnode.Bare)
		giveShop(n, files[0])
		return n
	}
	install := func(n *testnode.Node, flags string, lines ...string) {
		n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
		t.Log(n.Shell("cd /root; ./" + shopFile(1) + " --env kube-env " + flags + " 2>&1"))
	}
	master, worker := machine(), machine()
	testnode.Link(master, worker)
	master.WriteFile("/root/site.yaml", "greeting: "+shopGreeting, 0o600)
	install(master, "--values shop=site.yaml", "KUBERNETES_MASTER: true", recipients)
	install(worker, "", "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	master.Shell(`kubectl cordon ` + master.Name + `; kubectl -n shop scale statefulset/db --replicas=0; kubectl -n shop delete pvc data-db-0
		kubectl -n shop scale statefulset/db --replicas=1`)
	master.Await("OK", inDatabase("put", "row-0", "first")...)
	master.Kubectl("uncordon", master.Name)
	for i := range 5 {
		master.Run(inDatabase("put", fmt.Sprint("row-", i+1), fmt.Sprint(time.Now().UnixNano()))...)
	}
	readRows := inDatabase("get", "--prefix", "row-")
	rows, orders := master.Run(readRows...), awaitShop(t, worker, master, 1, shopGreeting)
	database, ordersFolder := shopFolder(master, "data-db-0"), shopFolder(master, "data-orders-0")
	wantShop := func(t *testing.T, master, worker *testnode.Node) {
		t.Helper()
		if now := master.For(t).Await("row-0", readRows...); now != rows {
			t.Errorf("the rows were\n%s\nand are\n%s", rows, now)
		}
		wantOrders(t, awaitShop(t, worker.For(t), master.For(t), 1, shopGreeting), orders)
	}

	t.Run("going back undoes a migration", func(t *testing.T) {
		master := master.For(t)
		giveShop(master, files[1])
		master.Copy(key, "/root/key.txt")
		atLength(t, master, "hyperkube node rollout /root/"+shopFile(2), "pausing the pod shop/db-0")
		master.Run("test", "-e", ordersFolder+"/migrated")
		master.Run(inDatabase("put", "row-of-version-2", "later")...)
		wantRefusal(t, master, "pass --identity", "hyperkube", "node", "rollout", "--back", "--restore-volumes")
		atLength(t, master, "hyperkube node rollout --back --restore-volumes --identity /root/key.txt", "the volume of shop/data-db-0 is back on "+worker.Name)
		wantShop(t, master, worker)
		master.Shell("test ! -e " + ordersFolder + "/migrated; ls /var/lib/hyperkube/volumes/before-restore-*/*/migrated; rm /root/key.txt")
	})
	writeNoise(master, ordersFolder+"/noise", 256)
	writeNoise(worker, database+"/noise", mebibytes)
	noise := worker.Run("cksum", database+"/noise")
	t.Run("no pod stays paused after a kill", func(t *testing.T) {
		checkKilledPause(t, master.For(t), master.For(t), "orders-0")
		checkKilledPause(t, master.For(t), worker.For(t), "db-0")
	})
	t.Run("a backup that would not fit holds the cluster alone", func(t *testing.T) {
		master := master.For(t)
		master.Shell("mkdir /mnt/small; mount -t tmpfs -o size=160m small /mnt/small")
		atLength(t, master, "hyperkube node backup /mnt/small", "there is no room", "-partial.tar.zst.age")
		wantText(t, "the findings", master.Shell("hyperkube node check | grep '^warn *backups'"), "shop/data-db-0", "there is no room")
	})
	saved := filepath.Join(t.TempDir(), "cluster.tar.zst.age")
	step(t, "one backup holds both nodes' volumes, while the database is written to", func(t *testing.T) {
		master := master.For(t)
		writer := master.Command(t.Context(), "kubectl", "exec", "--namespace=shop", "db-0", "--", "sh", "-c",
			"while [ ! -e /data/stop ]; do /hyperkube etcdctl --endpoints=http://127.0.0.1:2379 put busy $$; sleep 1; done")
		must(t, writer.Start())
		master.Await("busy", inDatabase("get", "busy")...)
		judges := []func(){watchMemory(t, master, "the backup"), watchMemory(t, worker, "the backup")}
		said := atLength(t, master, "hyperkube node backup /root/cluster.tar.zst.age", "pausing the pod shop/db-0")
		for _, judge := range judges {
			judge()
		}
		master.Kubectl("exec", "--namespace=shop", "db-0", "--", "sh", "-c", ": >/data/stop")
		if err := writer.Wait(); err != nil || strings.Contains(said, "warning") {
			t.Errorf("the backup warned, or the writer failed: %v", err)
		}
		wantText(t, "the findings", master.Shell("hyperkube node check | grep '^ok *backups'"), "with 2 of the volumes, encrypted")
		must(t, os.Rename(master.Path("/root/cluster.tar.zst.age"), saved))
	})
	worker.PowerCut()
	t.Run("a worker that is off is named", func(t *testing.T) {
		atLength(t, master, "hyperkube node backup", "lacks the volume of shop/data-db-0: "+worker.Name+" does not answer", "-partial.tar.zst.age")
	})
	master.PowerCut()

	lost := worker
	master, worker = machine(), machine()
	testnode.Link(master, worker)
	master.Shell("cd /root; ./" + shopFile(1))
	master.Copy(key, "/root/key.txt")
	must(t, os.Rename(saved, master.Path("/root/cluster.tar.zst.age")))
	judges := []func(){watchMemory(t, master, "the restore"), watchMemory(t, worker, "the restore")}
	atLength(t, master, "cd /root; yes | "+commandsOf(t, "docs/operator/backups.md", "restore-encrypted"),
		"the volume of shop/data-orders-0 is back", "the volume of shop/data-db-0 is not back yet")
	master.Run("rm", "/root/key.txt", "/root/cluster.tar.zst.age")
	wantRefusal(t, master, "shop/data-db-0 is not back yet", "hyperkube", "node", "check")
	master.Await("NotReady", "kubectl", "get", "node", lost.Name)
	install(worker, "", "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"), "HOSTNAME_OVERRIDE: "+lost.Name)
	atLength(t, master, `timeout 900 sh -c 'while [ -e /var/lib/hyperkube/restoring-volumes.json ]; do sleep 2; done'`)
	for _, judge := range judges {
		judge()
	}
	wantShop(t, master, worker)
	wantText(t, "the large file's checksum", worker.Run("cksum", database+"/noise"), noise)
	master.Await("", "hyperkube", "node", "check")
	master.Run("test", "!", "-e", "/var/lib/hyperkube/restoring-volumes")
}
