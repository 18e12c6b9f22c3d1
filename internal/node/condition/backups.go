package condition

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

// A backup is old after two missed runs of the default schedule, or after a week on any other schedule.
const (
	oldByDefault = 25 * time.Hour
	oldOtherwise = 8 * 24 * time.Hour
)

func probeBackups(ctx context.Context, s *Subject) Finding {
	if err := backup.CheckNoRestore(s.Machine); err != nil {
		return failure(err.Error(), "finish it; set-up waits for that")
	}
	if s.Node == nil || backup.Supported(s.Node) != nil {
		return Finding{}
	}
	const takeOne = "run `hyperkube node backup`, and see `journalctl -u " + installtree.BackupUnit + "`"
	settings, err := backup.ReadSettings(s.Machine)
	if err != nil {
		return warning(err.Error(), configure)
	}
	last, failure, err := backup.History(s.Machine)
	if err != nil {
		return warning(err.Error(), takeOne)
	}
	if err := settings.CheckMount(s.Machine); err != nil {
		cause, remedy := causeAndRemedy(err)
		return warning("backups fail because "+cause, remedy)
	}
	detail, since := "none yet", s.Clock.Now()
	if last.File != "" {
		detail, since = fmt.Sprintf("the last is %s, of %s", last.File, last.Time.Format("2006-01-02 15:04 MST")), last.Time
		if last.Volumes > 0 {
			detail += fmt.Sprintf(", with %d of the volumes", last.Volumes)
		}
		if last.Encrypted {
			detail += ", encrypted"
		}
	} else if info, err := os.Stat(s.Path(state.BackupFile.Path)); err == nil {
		since = info.ModTime()
	}
	limit := oldOtherwise
	if settings.Schedule == installtree.BackupCalendar {
		limit = oldByDefault
	}
	flaws := backup.Flaws(last)
	timer, err := s.Units.Show(ctx, installtree.BackupTimer)
	switch age := s.Clock.Now().Sub(since); {
	case failure != "":
		return warning("the last try failed: "+strings.Join(strings.Fields(failure), " "), "fix that, then "+takeOne)
	case len(flaws) > 0:
		return warning("the last one "+strings.Join(flaws, ". It "), "then "+takeOne)
	case !settings.Scheduled():
		return passed("%s; KUBE_BACKUP_SCHEDULE could take them on a schedule", detail)
	case err == nil && !timer.Running():
		return warning(installtree.BackupTimer+" does not run; "+detail, "unmask it if it is masked, and "+configure)
	case age > limit:
		return warning(fmt.Sprintf("there has been none for %.0f hours; %s", age.Hours(), detail), takeOne)
	}
	return passed("%s; scheduled for %s", detail, settings.Schedule)
}

func probeSecrets(ctx context.Context, s *Subject) Finding {
	if s.Plan == nil {
		return Finding{}
	}
	server, runs := s.Plan.Server(component.APIServer)
	if !runs {
		return Finding{}
	}
	if s.Plan.Secrets == render.NoKey && server.Flags.Has(render.EncryptionFlag) {
		return passed("as your own --%s says", render.EncryptionFlag)
	}
	found, err := encryption.Inspect(s.Machine)
	if err == nil {
		_, err = found.PlanKey(s.Plan.Secrets, false)
	}
	switch {
	case err != nil:
		return failure(err.Error(), "put the key back before the API server next starts")
	case found.Recorded == encryption.Plain || !found.HasKey:
		return passed("plain in etcd; KUBE_ENCRYPT_SECRETS could encrypt them")
	case found.Recorded == encryption.Encrypting:
		// The last control plane to start encrypting rewrites them for all.
		_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error { return found.Ask(ctx, admin, s.Node.Name) })
	}
	if found.Recorded == encryption.Encrypted || slices.Contains(slices.Collect(maps.Values(found.Others)), encryption.Encrypted) {
		return passed("encrypted in etcd")
	}
	return warning("the change to how they are stored is not finished", configure+", which says what is left")
}
