package setup

import (
	"context"
	"fmt"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
)

type backupState struct {
	stored    backup.Settings
	timerText string
	timer     machine.Unit
	// badSchedule is what systemd has against kube-env's.
	badSchedule error
	// noteMount records the mount of the folder for backups, and unmounted says that it is missing.
	noteMount []machine.Action
	unmounted error
}

func observeBackups(ctx context.Context, m *machine.Machine, w *want) (seen backupState, err error) {
	if seen.stored, err = backup.ReadSettings(m); err != nil {
		return seen, err
	}
	settings := seen.stored.With(w.Env.Backup)
	if seen.noteMount, err = settings.NoteMount(m); err != nil {
		return seen, err
	}
	seen.unmounted, seen.timerText = settings.CheckMount(m), m.Text(backup.TimerFile)
	const judge = "systemd-analyze"
	if asked := w.Env.Backup.Schedule; asked != "" && asked != kubeenv.Never && asked != seen.stored.Schedule && m.Programs.Has(judge) {
		_, seen.badSchedule = m.Run(ctx, judge, "calendar", asked)
	}
	seen.timer, err = m.Units.Show(ctx, installtree.BackupTimer)
	return seen, err
}

// planBackups keeps the timer as kube-env asks.
func planBackups(w *want, seen backupState) (actions []machine.Action, err error) {
	asked := w.Env.Backup
	if err := backup.Supported(w.Node); err != nil {
		if w.Node.ControlPlane && asked != (kubeenv.Backup{}) && asked.Schedule != kubeenv.Never {
			actions = append(actions, machine.Warning("the keys KUBE_BACKUP_* are not used: "+err.Error()))
		}
		return actions, nil
	}
	if seen.badSchedule != nil {
		return nil, fmt.Errorf("KUBE_BACKUP_SCHEDULE: %w; write a calendar such as `daily` or `*-*-* 03:00`, or `never`", seen.badSchedule)
	}
	settings := seen.stored.With(asked)
	if actions = append(actions, seen.noteMount...); seen.unmounted != nil {
		actions = append(actions, machine.Warning("backups will fail: "+seen.unmounted.Error()))
	}
	if settings != seen.stored {
		actions = append(actions, backup.Record(settings))
	}
	text := settings.Timer()
	switch text {
	case seen.timerText:
	case "":
		actions = append(actions, machine.RemoveFile{Path: backup.TimerFile})
	default:
		actions = append(actions, machine.WriteFile{Path: backup.TimerFile, Data: text, Mode: 0o644})
	}
	switch timer := []string{installtree.BackupTimer}; {
	case seen.timer.Masked:
	case !settings.Scheduled() && seen.timer.On():
		actions = append(actions, systemctl("disable", timer, "--now")...)
	case !settings.Scheduled():
	case w.kind == repair && !seen.timer.Enabled:
		// It may have been stopped on purpose.
		actions = append(actions, systemctl("enable", timer)...)
	case w.kind != repair && (!seen.timer.Enabled || !seen.timer.Running()):
		// This also has systemd read its files again.
		actions = append(actions, systemctl("enable", timer, "--now")...)
	case text != seen.timerText || seen.timer.Outdated && w.kind != repair:
		actions = append(actions, machine.Systemctl{Verb: "daemon-reload"})
	}
	return actions, nil
}
