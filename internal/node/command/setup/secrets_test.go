package setup

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/treetest"
)

// wantSafeguards requires that Secrets are encrypted and backups scheduled, or neither.
func (n *testNode) wantSafeguards(on bool) {
	n.T.Helper()
	timer, err := n.Units.Show(n.T.Context(), installtree.BackupTimer)
	n.check(err)
	if encryption.InUse(n.Machine) != on || timer.On() != on || backup.InUse(n.Machine) != on {
		n.T.Errorf("want %t; encryption is %t, and the timer %+v", on, encryption.InUse(n.Machine), timer)
	}
}

const noSafeguards = master + "KUBE_ENCRYPT_SECRETS: false\nKUBE_BACKUP_SCHEDULE: never\n"

func TestANewClusterIsEncryptedAndBackedUpUntilToldOtherwise(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	n.wantSafeguards(true)
	if !strings.Contains(n.Text(component.ManifestDir+"/kube-apiserver.yaml"), "--encryption-provider-config="+component.EncryptionFile) {
		t.Error("the API server does not get the key")
	}
	key := n.Text(component.EncryptionFile)
	n.Delete(component.EncryptionFile)
	n.wantRefusal(master, "is gone", "tar -xOf")
	n.Write(component.EncryptionFile, key)
	n.Installed["systemd-analyze"] = func(machine.Command) (string, error) { return "", errors.New("failed to parse") }
	n.wantRefusal(master+"KUBE_BACKUP_SCHEDULE: often\n", "KUBE_BACKUP_SCHEDULE: failed to parse")
	n.wantRefusal(master+"KUBE_BACKUP_SCHEDULE: \"daily\\n[Service]\"\n", "is not a systemd calendar")
	n.wantRefusal(master+"KUBE_BACKUP_KEEP: 0\n", "1 or more")

	for _, env := range []string{noSafeguards, master} {
		n.configure(env)
		n.wantSafeguards(false)
	}
}

func TestAnUpgradeDoesNotTurnEncryptionOn(t *testing.T) {
	const asked, secret = master + "KUBE_ENCRYPT_SECRETS: true\nKUBE_BACKUP_SCHEDULE: daily\n", "/api/v1/namespaces/a/secrets/old"
	for name, upgrade := range map[string]func(*testNode){
		"by a package":    func(n *testNode) { n.Unpack(treetest.Release("v1.37.3")) },
		"by an installer": func(n *testNode) { n.Write(state.InterruptedMark, "") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			n.configure(noSafeguards)
			n.Cluster.Put(secret, corev1.Secret{})
			upgrade(n)
			n.configure(master + "KUBE_ENCRYPT_SECRETS: true\n")
			n.wantSafeguards(false)
			n.configure(master)
			n.wantSafeguards(false)
			before := n.instances()
			n.configure(asked)
			n.wantSafeguards(true)
			if restarted := n.restartedSince(before); !slices.Contains(n.Changes, "patch "+secret) ||
				!slices.Equal(restarted, []string{component.APIServer}) || !strings.Contains(n.Text(backup.TimerFile), "=daily\n") {
				t.Errorf("it restarted %v, and did %q", restarted, n.did)
			}
		})
	}
}

func TestAnOperatorsOwnEncryptionIsLeftAlone(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Write(component.EncryptionFile, "the operator's")
	n.configure(master + "KUBE_ENCRYPT_SECRETS: true\nKUBE_APISERVER_ARGS: --encryption-provider-config=" + component.EncryptionFile + "\n")
	if n.Text(component.EncryptionFile) != "the operator's" || !strings.Contains(n.Said(), "KUBE_ENCRYPT_SECRETS is not used") {
		t.Error(n.Said())
	}
}

func TestAKeyThatIsLostDuringSetUpDoesNotMakeTheSecretsPlain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	found, err := survey(t.Context(), n.Machine)
	n.check(err)
	n.Delete(component.EncryptionFile)
	seen, err := observeSecrets(t.Context(), n.Machine, found.want)
	n.check(err)
	if actions, err := planSecrets(found.want, seen); err == nil || !strings.Contains(err.Error(), "is gone") {
		t.Errorf("it plans %v: %v", actions, err)
	}
}
