package upgrade

import (
	"strings"
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/state"
)

func TestAFailureWithinAMinorVersionKeepsWhatWasWritten(t *testing.T) {
	for _, mode := range []kubeenv.Mode{kubeenv.Pods, kubeenv.Units} {
		w := newWorld(t, mode, true, base)
		w.broken = patch
		wantError(t, w.install(patch), "data stays as it is")
		w.want(base, base+" "+patch+" "+base)
	}
}

func TestTheDataFromBeforeAFailedUpgradeCanBePutBack(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, older)
	must(t, w.install(base))
	w.broken, w.refuses = patch, base
	wantError(t, w.install(patch), "`hyperkube node rollback --restore-snapshot --keep-release`")
	w.refuses, w.KeepRelease = "", true
	must(t, w.rollback(true))
	w.want(base, older+" "+base)
}

func TestEachFailureOfANewMinorVersionKeepsAndNamesItsData(t *testing.T) {
	w := newWorld(t, kubeenv.Pods, true, older)
	w.broken = base
	for failures := 1; failures <= 2; failures++ {
		err := w.install(base)
		w.want(older, older)
		kept := w.Glob(dataDir + "/member.failed-upgrade-*")
		if len(kept) != failures {
			t.Fatalf("after %d failures there are %q: %v", failures, kept, err)
		}
		wantError(t, err, "is kept in "+kept[failures-1]+";")
		if data := w.Text(kept[failures-1] + "/snap/db"); data != older+" "+base {
			t.Errorf("it holds %q", data)
		}
	}
}

func TestAMemberTakesABackupFirst(t *testing.T) {
	for _, down := range [][]uint64{nil, {1}} {
		w := newMember(t, kubeenv.Units, base)
		w.Cluster.Etcd.Down, w.broken = down, patch
		wantError(t, w.install(patch), "The backup from before is "+preupgrade.BackupOf(base))
		var snapshot strings.Builder
		b, err := backup.Source{File: preupgrade.BackupOf(base)}.Read(t.Context(), w.Node.Machine, backup.Sinks{Snapshot: &snapshot})
		must(t, err)
		const digest = 32
		if data := snapshot.String(); data[:len(data)-digest] != base || b.Node.Tag != base || strings.Join(b.Peers, " ") != "node2 node3" {
			t.Errorf("the backup is of %s, beside %q, with %q", b.Node.Tag, b.Peers, data)
		}
	}
}

func TestAMemberWithNoBackupIsNotUpgraded(t *testing.T) {
	w := newMember(t, kubeenv.Units, base)
	w.Free[state.Dir] = 1 << 20
	wantError(t, w.install(patch), "for a backup in "+state.BeforeUpgradeDir)
	w.wantNothingStopped()
	clear(w.Free)
	w.Write(preupgrade.BackupOf(base), "something else")
	wantError(t, w.install(patch), "backing the cluster up")
	w.want(base, base)
}
