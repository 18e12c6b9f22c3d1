package reset

import (
	"strings"
	"testing"
)

func TestResetNamesWhatStaysAndRemovesARolloutsBundles(t *testing.T) {
	n := operatorsNode(t)
	setUp(t, n, "KUBE_BACKUP_DIR: /srv/backups\n")
	const state = "/var/lib/hyperkube/"
	stays := map[string]string{
		state + "rollout/before-v1.37.2.backup":          "",
		state + "before-upgrade/v1.37.1.backup":          "",
		state + "before-restore-1/etc/kubernetes/ca.key": state + "before-restore-1",
		state + "volumes/pvc-1/data":                     state + "volumes",
		"/srv/backups/hyperkube-node1-1.tar.zst":         "/srv/backups",
		"/var/lib/etcd/member.failed-upgrade-1/snap/db":  "/var/lib/etcd/member.failed-upgrade-1",
		"/var/lib/etcd/member.before-restore-1/snap/db":  "/var/lib/etcd/member.before-restore-1",
	}
	goes := []string{
		state + "rollout/received", state + "rollout/received.d/bundle", state + "rollout/outgoing/0/bundle", state + "rollout/0.tar.zst",
		"/var/lib/etcd/member.new/copy",
	}
	for name := range stays {
		n.Write(name, "data")
	}
	for _, name := range goes {
		n.Write(name, "data")
	}
	n.Notes = nil
	must(t, Run(t.Context(), n.Machine, release, false))
	for name, named := range stays {
		if named == "" {
			named = name
		}
		if !n.Exists(name) || !strings.Contains(n.Said(), "  "+named+": ") {
			t.Errorf("%s is gone, or is not named:\n%s", name, n.Said())
		}
	}
	for _, name := range append(goes, "/var/lib/etcd/member.new", "/etc/kubernetes/pki/ca.key") {
		if n.Exists(name) || strings.Contains(n.Said(), name+":") {
			t.Errorf("%s stays, or is named:\n%s", name, n.Said())
		}
	}
}

func TestAResetWaitsForTheDatasDisk(t *testing.T) {
	const table, root = "/proc/self/mountinfo", "22 1 254:0 / / rw - ext4 /dev/vda rw\n"
	n := operatorsNode(t)
	n.Write(table, root+"30 22 8:1 / /var/lib/etcd rw - ext4 /dev/sdb1 rw\n")
	setUp(t, n, "")
	n.Write(table, root)
	if err := Run(t.Context(), n.Machine, release, false); err == nil || !strings.Contains(err.Error(), "/var/lib/etcd is not mounted") || len(n.Changes) > 0 {
		t.Errorf("%v, after %q", err, n.Changes)
	}
	if must(t, Run(t.Context(), n.Machine, release, true)); n.Exists("/etc/kubernetes/pki/ca.key") {
		t.Error("the keys stay")
	}
}
