package condition

import (
	"context"
	"strings"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/state"
)

// probeKeys looks for the files that set-up cannot make again. The servers keep running without them until they next start.
func probeKeys(_ context.Context, s *Subject) Finding {
	if !s.Profile.OwnsPKI || !state.ClusterFile.Exists(s.Machine) {
		return Finding{}
	}
	lost := backup.LostKeys(s.Machine, s.Profile.OwnsEtcd)
	if len(lost) == 0 {
		return passed("the cluster's keys are all here")
	}
	restore := "run `hyperkube node restore --keys FILE` with a backup of this cluster"
	if last, _, _ := backup.History(s.Machine); last.File != "" {
		restore = "run `hyperkube node restore --keys " + last.File + "`"
	}
	return failure("missing or damaged, and set-up cannot make them again: "+strings.Join(lost, ", "),
		restore+", or copy them from another control plane")
}
