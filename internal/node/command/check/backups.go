package check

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
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// A backup is old when the usual schedule has missed two, or when another has missed a week.
const (
	oldAsUsual = 25 * time.Hour
	oldByAny   = 8 * 24 * time.Hour
)

func (s subject) backups(ctx context.Context) finding {
	if err := backup.CheckNoRestore(s.Machine); err != nil {
		return preflight.Failure(err.Error(), "finish it; set-up waits for that")
	}
	if s.node == nil || backup.Supported(s.node) != nil {
		return finding{}
	}
	const takeOne = "run `hyperkube node backup`, and see `journalctl -u " + installtree.BackupUnit + "`"
	settings, err := backup.ReadSettings(s.Machine)
	if err != nil {
		return preflight.Warning(err.Error(), preflight.Configure)
	}
	last, failure, err := backup.History(s.Machine)
	if err != nil {
		return preflight.Warning(err.Error(), takeOne)
	}
	if err := settings.CheckMount(s.Machine); err != nil {
		cause, remedy := causeAndRemedy(err)
		return preflight.Warning("they fail, since "+cause, remedy)
	}
	detail, since := "none yet", s.Clock.Now()
	if last.File != "" {
		detail, since = fmt.Sprintf("the last is %s, of %s", last.File, last.Time.Format("2006-01-02 15:04 MST")), last.Time
	} else if info, err := os.Stat(s.Path(state.BackupFile.Path)); err == nil {
		since = info.ModTime()
	}
	limit := oldByAny
	if settings.Schedule == installtree.BackupCalendar {
		limit = oldAsUsual
	}
	timer, err := s.Units.Show(ctx, installtree.BackupTimer)
	switch age := s.Clock.Now().Sub(since); {
	case failure != "":
		return preflight.Warning("the last try failed: "+strings.Join(strings.Fields(failure), " "), "fix that, then "+takeOne)
	case !settings.Scheduled():
		return preflight.Passed("%s; KUBE_BACKUP_SCHEDULE could take them on a schedule", detail)
	case err == nil && !timer.Running():
		return preflight.Warning(installtree.BackupTimer+" does not run; "+detail, "unmask it if it is masked, and "+preflight.Configure)
	case age > limit:
		return preflight.Warning(fmt.Sprintf("there has been none for %.0f hours; %s", age.Hours(), detail), takeOne)
	}
	return preflight.Passed("%s; scheduled for %s", detail, settings.Schedule)
}

func (s subject) secrets(ctx context.Context) finding {
	if s.node == nil || s.Plan == nil {
		return finding{}
	}
	server, runs := s.Plan.Server(component.APIServer)
	if !runs {
		return finding{}
	}
	if s.Plan.Secrets == render.NoKey && server.Flags.Has(render.EncryptionFlag) {
		return preflight.Passed("as your own --%s says", render.EncryptionFlag)
	}
	found, err := encryption.Inspect(s.Machine)
	if err == nil {
		_, err = found.PlanKey(s.Plan.Secrets, false)
	}
	switch {
	case err != nil:
		return preflight.Failure(err.Error(), "put the key back before the API server next starts")
	case found.Recorded == encryption.Plain || !found.HasKey:
		return preflight.Passed("plain in etcd; KUBE_ENCRYPT_SECRETS could encrypt them")
	case found.Recorded == encryption.Encrypting:
		// The last control plane to start encrypting rewrites them for all.
		_ = kube.As(s.Machine, pki.AdminKubeconfig(s.Machine), func(admin *kube.Client) error {
			return machine.Briefly(ctx, func(ctx context.Context) error { return found.Ask(ctx, admin, s.node.Name) })
		})
	}
	if found.Recorded == encryption.Encrypted || slices.Contains(slices.Collect(maps.Values(found.Others)), encryption.Encrypted) {
		return preflight.Passed("encrypted in etcd")
	}
	return preflight.Warning("the change to how they are stored is not finished", preflight.Configure+", which says what is left")
}
