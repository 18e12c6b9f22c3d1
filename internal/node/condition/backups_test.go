package condition

import (
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

func wantFinding(n *runningnode.Node, check, start string) {
	n.T.Helper()
	if line := found(n.T.(*testing.T), n.Machine)[check]; !strings.HasPrefix(line, start) || start == "" && line != "" {
		n.T.Errorf("want %q, got %q", start, line)
	}
}

func TestABackupThatFailedOrIsOldIsAWarning(t *testing.T) {
	n := runningnode.New(t, "")
	wantFinding(n, "backups", "ok: none yet; KUBE_BACKUP_SCHEDULE could")
	n.Must(backup.Record{Schedule: installtree.BackupCalendar}.Do(t.Context(), n.Machine))
	wantFinding(n, "backups", "warn: hyperkube-backup.timer does not run")
	n.Systemctl("start", installtree.BackupTimer)
	wantFinding(n, "backups", "ok: none yet; scheduled")
	n.Pass(26 * time.Hour)
	wantFinding(n, "backups", "warn: there has been none for 27 hours")
	if _, err := backup.Write(t.Context(), n.Machine, ""); err == nil {
		t.Fatal("a node without keys took a backup")
	}
	wantFinding(n, "backups", "warn: the last try failed: reading this node's credentials")

	n.MakeSharedKeys()
	n.MakePair(component.PKIDir+"/etcd/healthcheck-client", component.PKIDir+"/etcd/ca")
	file, err := backup.Write(t.Context(), n.Machine, "")
	n.Must(err)
	wantFinding(n, "backups", "ok: the last is "+file)
	n.Pass(26 * time.Hour)
	wantFinding(n, "backups", "warn: there has been none for 26 hours")
	n.Must(state.LastBackupFile.Write(n.Machine, state.LastBackup{Time: n.Clock.Now(), File: file, LeftOut: []string{"the volume of shop/db"}}))
	wantFinding(n, "backups", "warn: the last one lacks the volume of shop/db")
	n.Must(state.LastBackupFile.Write(n.Machine, state.LastBackup{Time: n.Clock.Now(), File: file, Changed: []string{"shop/db"}}))
	wantFinding(n, "backups", "warn: the last one has files of shop/db that changed")
	n.Write(state.RestoringFile.Path, "")
	wantFinding(n, "backups", "fail: a restore is not finished")
}

func TestSecretsAreCalledEncryptedOnlyOnceRewritten(t *testing.T) {
	n := runningnode.New(t, "")
	wantFinding(n, "Secrets", "ok: plain in etcd")
	actions, err := encryption.Found{Alone: true}.PlanKey(render.Encrypt, false)
	n.Must(err)
	n.Must(n.Apply(t.Context(), append(actions, encryption.Record(encryption.Encrypting))...))
	wantFinding(n, "Secrets", "warn: the change")
	n.Must(encryption.Record(encryption.Encrypted).Do(t.Context(), n.Machine))
	wantFinding(n, "Secrets", "ok: encrypted")
	n.Delete(component.EncryptionFile)
	wantFinding(n, "Secrets", "fail: "+component.EncryptionFile+" is gone")
}
