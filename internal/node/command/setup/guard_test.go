package setup

import (
	"os"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/treetest"
)

const mountTable = "/proc/self/mountinfo"

func TestEtcdIsGuardedOnceItHoldsTheCluster(t *testing.T) {
	n := newNode(t)
	n.Crashes[component.Etcd] = "Error: a mistyped flag"
	if _, err := n.try(master); err == nil || n.Exists(etcdguard.File) {
		t.Fatalf("an etcd that never ran is guarded, or set-up passed: %v", err)
	}
	delete(n.Crashes, component.Etcd)
	for range 2 {
		n.configure(master)
		owned, err := state.ReadOwned(n.Machine)
		if n.check(err); etcdguard.Read(n.Root).DataDir != "/var/lib/etcd" || !slices.Contains(owned.Files, etcdguard.File) {
			t.Errorf("the guard is %+v, and a reset would remove %v", etcdguard.Read(n.Root), owned.Files)
		}
		// As an earlier release left the node.
		n.Delete(etcdguard.File)
	}
}

func TestANodeThatLacksItsFoldersIsNotANewOne(t *testing.T) {
	for want, folders := range map[string][]string{
		"the cluster's data is gone": {state.Dir, "/var/lib/etcd"},
		"ca.key: missing":            {component.PKIDir},
		"sa.key: missing":            {component.PKIDir + "/sa.key"},
	} {
		n, env := newNode(t), master+"KUBE_MODE: units\nKUBE_ENCRYPT_SECRETS: false\n"
		n.configure(env)
		n.check(n.Units.Do(t.Context(), "stop", "etcd.service"))
		for _, folder := range folders {
			n.Delete(folder)
		}
		n.wantRefusal(env, want)
	}
}

func TestSetUpRefusesWhileAMountIsMissing(t *testing.T) {
	for _, point := range []string{"/var/lib", "/var/lib/etcd", "/var/lib/kubelet", "/var/lib/containerd", state.Dir, component.PKIDir} {
		n := newNode(t)
		unmounted := n.Text(mountTable)
		n.Write("/etc/fstab", "UUID=1 "+point+" ext4 nofail 0 2\n")
		n.wantRefusal(master, point+" is not mounted yet")
		n.Write(mountTable, unmounted+"30 22 8:1 / "+point+" rw - ext4 /dev/sdb1 rw\n")
		n.configure(master)

		// What is below the mount may be an old copy, so it does not help that the files are there.
		n.Write(mountTable, unmounted)
		n.wantRefusal(master, point+" is not mounted, and the node keeps", state.MountsFile.Path)
		n.Delete(state.MountsFile.Path)
		n.configure(master)
	}
}

func TestAnEmptyDiskOverTheRecordsDoesNotMakeANewNode(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	n.Write(mountTable, n.Text(mountTable)+"30 22 8:1 / "+state.Dir+" rw - ext4 /dev/sdb1 rw\n")
	n.Delete(state.Dir)
	n.wantRefusal(master, "hides this node's records")
}

func TestSetUpGoesOnWithoutTheDiskForBackups(t *testing.T) {
	n, env := newNode(t), master+"KUBE_BACKUP_DIR: /mnt/safe\n"
	unmounted := n.Text(mountTable)
	n.Write(mountTable, unmounted+"30 22 8:1 / /mnt/safe rw - ext4 /dev/sdb1 rw\n")
	n.configure(env)
	n.Write(mountTable, unmounted)
	if n.configure(env); !strings.Contains(n.Said(), "backups will fail: /mnt/safe is not mounted") {
		t.Errorf("it said %s", n.Said())
	}
	if n.configure(master); n.Exists(state.BackupMountFile.Path) {
		t.Error("the mount of a former folder is still on record")
	}
}

func TestAnUpgradeSchedulesBackupsUnlessToldNever(t *testing.T) {
	for lines, want := range map[string]bool{"": true, "KUBE_BACKUP_SCHEDULE: never\n": false} {
		n := newNode(t)
		n.configure(master + "KUBE_BACKUP_SCHEDULE: never\n")
		// The first release had no timer, and no such record.
		n.Delete(state.BackupFile.Path)
		n.Unpack(treetest.Release("v1.37.9"))
		n.configure(master + lines)
		timer, err := n.Units.Show(t.Context(), installtree.BackupTimer)
		if n.check(err); timer.Running() != want || timer.Enabled != want {
			t.Errorf("%q: the timer is %+v", lines, timer)
		}
	}
}

// A server runs on without its key's file, and would not start again.
func TestNothingRestartsWhileAKeyIsLost(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	before := n.instances()
	for _, file := range backup.KeysInUse(n.Machine) {
		for harm, do := range map[string]func(){
			"emptied":   func() { n.Write(file, "") },
			"removed":   func() { n.Delete(file) },
			"garbled":   func() { n.Write(file, "garbage\n") },
			"cut short": func() { n.Write(file, n.Text("/saved")[:100]) },
		} {
			n.check(os.Rename(n.Path(file), n.Path("/saved")))
			do()
			if problem := n.reconcile().Problem; !strings.Contains(problem, file) {
				t.Errorf("with %s %s, the reconciler reports %q", file, harm, problem)
			}
			if _, err := n.try(master); err == nil || !strings.Contains(err.Error(), file) {
				t.Errorf("with %s %s, set-up gives %v", file, harm, err)
			}
			n.check(os.Rename(n.Path("/saved"), n.Path(file)))
			n.wantRepaired(file)
			if restarted := n.restartedSince(before); len(restarted) > 0 {
				t.Errorf("with %s %s, %q restarted", file, harm, restarted)
				before = n.instances()
			}
		}
	}
}
