package backup

import (
	"cmp"
	"context"
	"errors"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// TimerFile gives the timer their schedule.
	TimerFile = "/etc/systemd/system/" + installtree.BackupTimer + ".d/50-kube-env.conf"

	defaultKeep = 5

	extension    = ".tar.zst"
	ageExtension = ".age"
	partialMark  = "-partial"
	timeInName   = "20060102T150405Z"
)

// NodeFiles returns all that backups and restores note on a node, for a reset to remove. The backups are not among them.
func NodeFiles() []string {
	return []string{
		TimerFile, state.BackupFile.Path, state.BackupMountFile.Path, state.LastBackupFile.Path, state.BackupFailureFile.Path, state.RestoringFile.Path,
		state.RestoringVolumesFile.Path, plainSnapshot,
	}
}

// Settings are kube-env's, as set-up last applied them.
type Settings state.BackupSettings

// Scheduled reports whether the node takes backups by itself.
func (s Settings) Scheduled() bool { return s.Schedule != "" && s.Schedule != kubeenv.Never }

// ReadSettings returns the node's, with the defaults filled in.
func ReadSettings(m *machine.Machine) (Settings, error) {
	s, err := state.BackupFile.Read(m)
	s.Dir, s.Keep = cmp.Or(s.Dir, state.BackupDir), cmp.Or(max(s.Keep, 0), defaultKeep)
	return Settings(s), err
}

// InUse reports whether the node depends on the timer.
func InUse(m *machine.Machine) bool {
	s, _ := ReadSettings(m)
	return s.Scheduled()
}

// Encrypts reports whether the node's backups must be encrypted.
func Encrypts(m *machine.Machine) bool {
	s, _ := ReadSettings(m)
	return s.Recipients != ""
}

// With returns the settings that follow from a kube-env. Backups are on unless the schedule is `never`.
func (s Settings) With(asked kubeenv.Backup) Settings {
	if s.Schedule != kubeenv.Never {
		s.Schedule = installtree.BackupCalendar
	}
	return Settings{
		Schedule: cmp.Or(asked.Schedule, s.Schedule), Dir: cmp.Or(asked.Dir, state.BackupDir), Keep: cmp.Or(asked.Keep, defaultKeep),
		NoVolumes: asked.NoVolumes, Recipients: asked.Recipients,
	}
}

// Timer returns the text of TimerFile, or "" where the timer's own schedule will do.
func (s Settings) Timer() string {
	if !s.Scheduled() || s.Schedule == installtree.BackupCalendar {
		return ""
	}
	return "# From KUBE_BACKUP_SCHEDULE in kube-env; changes here are overwritten.\n[Timer]\nOnCalendar=\nOnCalendar=" + s.Schedule + "\n"
}

// Record stores the settings.
type Record Settings

func (Record) String() string { return "record the settings for backups" }

// Do implements machine.Action.
func (a Record) Do(_ context.Context, m *machine.Machine) error {
	return state.BackupFile.Write(m, state.BackupSettings(a))
}

// History returns the last backup, and why the last try in the node's own folder failed, if it did.
func History(m *machine.Machine) (last state.LastBackup, failure string, err error) {
	last, err = state.LastBackupFile.Read(m)
	failure, failureErr := state.BackupFailureFile.Read(m)
	return last, failure, errors.Join(err, failureErr)
}

func noteFailure(m *machine.Machine, failure error) error {
	if failure == nil {
		return m.Remove(state.BackupFailureFile.Path)
	}
	return state.BackupFailureFile.Write(m, failure.Error())
}
