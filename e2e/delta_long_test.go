//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/pack/lock"
)

const proxyPatch = `--- a/pkg/proxy/config/config.go
+++ b/pkg/proxy/config/config.go
@@ -205,3 +205,6 @@
 
+	if len(c.eventHandlers) == 0 {
+		c.logger.Info("No handler is registered for services")
+	}
 	for i := range c.eventHandlers {
 		c.logger.V(3).Info("Calling handler.OnServiceSynced()")
`

// patchedReleases returns a folder with the releases patched and revised, the deltas that lead there from the default
// release, and the key that signed them.
func patchedReleases(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/fix.patch", []byte(proxyPatch), 0o644))
	run(t, "cp", filepath.Join("..", lock.FileName), dir)
	t.Log(run(t, "env", "--chdir", dir, "PATH="+filepath.Dir(hyperpack(t))+":"+os.Getenv("PATH"), "sh", "-ec", `exec 2>&1
		for key in key other; do openssl ecparam -name prime256v1 -genkey -noout -out $key.pem; done
		openssl ec -in key.pem -pubout -out key.pub
		printf 'suffix: acme.1\npatches: [fix.patch]\n' >hyperpack.yaml
		hyperpack lock
		hyperpack build --only bin,bundle --sign-key key.pem -o patched
		echo 'revision: 2' >>hyperpack.yaml
		hyperpack build --only bin,bundle --prebuilt patched/bin -o revised
		hyperpack delta "$0" patched -o patched.delta
		hyperpack delta patched revised -o revised.delta --sign-key key.pem
		cp patched.delta forged.delta
		hyperpack sign forged.delta --key other.pem
		hyperpack sign patched.delta --key key.pem`, dist(t)))
	return dir
}

// slotSums lists the mode and the digest of each file of the release that is installed below a root.
func slotSums(n *testnode.Node, root string) string {
	return n.Shell("cd " + root + `/usr/lib/hyperkube; find . -printf '%p %m %y\n' | sort; find . -type f -exec sha256sum {} + | sort`)
}

// midway starts an install of the delta, and stops its process while it rebuilds the binary.
const midway = `hyperkube node install /root/patched.delta >/root/said 2>&1 &
	until [ -s /usr/lib/hyperkube.spare/hyperkube ]; do kill -0 $! || { cat /root/said; exit 1; }; sleep 0.01; done
	kill -STOP $!; test ! -e /usr/lib/hyperkube.spare/on-trial
`

func TestLongDelta(t *testing.T) {
	t.Parallel()
	vendor := patchedReleases(t)
	old, patched, revised := dist(t), vendor+"/patched", vendor+"/revised"
	cluster := newPair(t, old, old)
	master, worker := cluster.master, cluster.worker
	for _, name := range []string{"patched.delta", "revised.delta", "forged.delta", "key.pub", "patched/SHA256SUMS", "patched/SHA256SUMS.sig"} {
		master.Copy(filepath.Join(vendor, name), "/root/"+filepath.Base(name))
	}
	whole := "/root/" + filepath.Base(bundleIn(patched))
	master.Copy(bundleIn(patched), whole)
	oldTag, patchedTag, revisedTag := readRelease(t, old).Tag, readRelease(t, patched).Tag, readRelease(t, revised).Tag
	before := slotSums(master, "")
	unchanged := func(t *testing.T) {
		t.Helper()
		for _, n := range []*testnode.Node{master.For(t), worker.For(t)} {
			if n.Shell("test ! -e /var/lib/hyperkube/trust.json -a ! -e /usr/lib/hyperkube.previous"); slotSums(n, "") != before {
				t.Errorf("the files of %s have changed", n.Name)
			}
		}
	}
	writes := startWriter(t, master, worker)

	step(t, "a refusal names the release that is needed, and changes nothing", func(t *testing.T) {
		n := master.For(t)
		n.Shell("cd /root; head -c -2000 patched.delta >cut.delta; cp patched.delta bad.delta; printf rot | dd of=bad.delta bs=1 seek=2000 conv=notrunc 2>&1")
		wantRestarts(t, n, func() {
			for _, verb := range []string{"install", "rollout"} {
				for file, want := range map[string][]string{
					"revised.delta": {patchedTag}, "forged.delta": {"wrong key", oldTag}, "cut.delta": {oldTag}, "bad.delta": {"damaged", oldTag},
				} {
					wantText(t, "the refusal", failureOf(t, n, "hyperkube node "+verb+" --key key.pub "+file), want...)
				}
			}
			const file = "/usr/lib/hyperkube/images.head"
			worker.For(t).Shell("printf x >>" + file)
			wantText(t, "the refusal", failureOf(t, n, "hyperkube node rollout --key key.pub patched.delta"),
				"no node was changed: "+worker.Name+" cannot take the delta, which needs "+oldTag, "images.head is damaged")
			worker.For(t).Shell("truncate --size=-1 " + file)
			atLength(t, n, "cd /root; hyperkube node rollout --key key.pub revised.delta patched.delta --dry-run", "would roll out "+patchedTag+", then "+revisedTag)
		})
		unchanged(t)
		wantNoTrace(t, master, master, worker)
	})
	step(t, "a full disk or a kill midway leaves the old release running", func(t *testing.T) {
		n := master.For(t)
		wantRestarts(t, n, func() {
			atLength(t, n, `mkdir /mnt/small; mount -t tmpfs -o size=1g tmpfs /mnt/small; mkdir /mnt/small/upper /mnt/small/work
				mount -t overlay -o lowerdir=/usr/lib,upperdir=/mnt/small/upper,workdir=/mnt/small/work overlay /usr/lib
				trap 'umount --lazy /usr/lib /mnt/small' EXIT
				`+midway+`mount -o remount,size=$(($(df --output=used /mnt/small | tail -1) + 4096))k /mnt/small
				kill -CONT $!; if wait $!; then exit 1; fi
				cat /root/said; test ! -e /usr/lib/hyperkube.spare`, "no space left", "free some space")
			atLength(t, n, midway+"kill -KILL $!; ! wait $!")
		})
		unchanged(t)
	})
	step(t, "both nodes get byte for byte what the bundle installs, while writes go on", func(t *testing.T) {
		n := master.For(t)
		atLength(t, n, "cd /root; hyperkube node rollout --key key.pub patched.delta", "every node runs "+patchedTag)
		t.Logf("writes paused for at most %s", writes.pause(t))
		writes.wantNoneLost(t, master)
		cluster.in(t).want(t, patched, patched)
		n.Shell("mkdir /root/image; hyperkube node install " + whole + " --root /root/image")
		for _, each := range []*testnode.Node{n, worker.For(t)} {
			if got, want := slotSums(each, ""), slotSums(n, "/root/image"); got != want || got == before {
				t.Errorf("%s has\n%s\nand the bundle installs\n%s", each.Name, got, want)
			}
		}
		n.Run("rm", "-r", "/root/image")
		wantNoTrace(t, master, master, worker)
	})
	step(t, "the bundle counts as the same release, and the cluster goes back", func(t *testing.T) {
		atLength(t, master, "hyperkube node rollout "+whole, master.Name+": already runs", worker.Name+": already runs")
		atLength(t, master, "hyperkube node rollout --back", "every node runs "+oldTag)
		wantRefusal(t, worker.For(t), "no signature", "hyperkube", "node", "install", "/root/bundle.tar.zst")
	})
	step(t, "one node takes two deltas in turn, in little memory", func(t *testing.T) {
		said := atLength(t, master, `cd /root; hyperkube node install revised.delta patched.delta &
			while now=$(grep VmHWM /proc/$!/status 2>/dev/null); do peak=$now; sleep 0.2; done; wait $!; echo $peak`,
			"step 1 of 2: "+patchedTag, revisedTag+" is installed and running")
		_, peak, _ := strings.Cut(strings.TrimSpace(said), "VmHWM: ")
		if kB, err := strconv.Atoi(strings.TrimSuffix(peak, " kB")); err != nil || kB > 150<<10 {
			t.Errorf("the install took %q of memory, and may take 150 MiB", peak)
		}
	})
	step(t, "a node that is behind gets the release from the control plane", func(t *testing.T) {
		keys := master.For(t).Run("cat", "/var/lib/hyperkube/trust.json")
		atLength(t, master, commandsOf(t, "docs/operator/upgrades.md", "current"), "every node runs "+revisedTag)
		cluster.in(t).want(t, revised, revised)
		for _, n := range []*testnode.Node{master.For(t), worker.For(t)} {
			if got := n.Run("cat", "/var/lib/hyperkube/trust.json"); got != keys {
				t.Errorf("%s trusts %s, want %s", n.Name, got, keys)
			}
		}
		wantNoTrace(t, master, master, worker)
	})
	worker.PowerCut()
	step(t, "so does a machine that has nothing", func(t *testing.T) {
		master, late := master.For(t), testnode.Start(t, testnode.Containerd)
		testnode.Link(master, late)
		atLength(t, master, "cd /root; "+commandsOf(t, "docs/operator/upgrades.md", "export"))
		run(t, "cp", "-R", master.Path("/root/release"), late.Path("/root"))
		late.WriteFile("/root/kube-env", testnode.KubeEnv("KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token")), 0o600)
		atLength(t, late, "cd /root; "+commandsOf(t, "docs/operator/upgrades.md", "join"))
		master.AwaitReady(late)
		if wantRunning(t, late, revised, "kubelet"); slotSums(late, "") != slotSums(master, "") {
			t.Error("its files differ from the control plane's")
		}
		late.Copy(vendor+"/forged.delta", "/root/forged.delta")
		wantRefusal(t, late, "wrong key", "hyperkube", "node", "install", "/root/forged.delta")
	})
}
