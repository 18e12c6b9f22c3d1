package backup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

const (
	// SettingsFile holds the Settings.
	SettingsFile = machine.StateDir + "/backup.json"
	// TimerFile gives the timer their schedule.
	TimerFile = "/etc/systemd/system/" + installtree.BackupTimer + ".d/50-kube-env.conf"
	// lastFile holds the Last. A failure is kept in memory, since its cause is often a full disk.
	lastFile    = machine.StateDir + "/last-backup.json"
	failureFile = "/run/hyperkube/backup-failure.json"

	defaultDir  = machine.StateDir + "/backups"
	defaultKeep = 5

	extension  = ".tar.zst"
	timeInName = "20060102T150405Z"
)

// NodeFiles returns all that backups and restores note on a node, for a reset to remove. The backups are not among them.
func NodeFiles() []string {
	return []string{TimerFile, SettingsFile, string(MountFile), lastFile, failureFile, PendingFile}
}

// Settings are kube-env's, as set-up last applied them.
type Settings struct {
	// Schedule is a systemd calendar, kubeenv.Never, or "" on a node that no set-up has given one yet.
	Schedule string `json:"schedule,omitempty"`
	Dir      string `json:"dir"`
	Keep     int    `json:"keep"`
}

// Scheduled reports whether the node takes backups by itself.
func (s Settings) Scheduled() bool { return s.Schedule != "" && s.Schedule != kubeenv.Never }

// ReadSettings returns the node's, with the defaults filled in.
func ReadSettings(m *machine.Machine) (Settings, error) {
	s, err := machine.ReadRecord[Settings](m, SettingsFile)
	s.Dir, s.Keep = cmp.Or(s.Dir, defaultDir), cmp.Or(max(s.Keep, 0), defaultKeep)
	return s, err
}

// InUse reports whether the node depends on the timer.
func InUse(m *machine.Machine) bool {
	s, _ := ReadSettings(m)
	return s.Scheduled()
}

// With returns the settings that follow from a kube-env. Only a node that was told never takes no backups.
func (s Settings) With(asked kubeenv.Backup) Settings {
	if s.Schedule != kubeenv.Never {
		s.Schedule = installtree.BackupCalendar
	}
	return Settings{cmp.Or(asked.Schedule, s.Schedule), cmp.Or(asked.Dir, defaultDir), cmp.Or(asked.Keep, defaultKeep)}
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
	return m.WriteRecord(SettingsFile, a)
}

// Last is the latest backup that the node took, wherever it went.
type Last struct {
	Time time.Time `json:"time"`
	File string    `json:"file"`
}

// History returns the last backup, and why the last try in the node's own folder failed, if it did.
func History(m *machine.Machine) (last Last, failure string, err error) {
	last, err = machine.ReadRecord[Last](m, lastFile)
	failure, failureErr := machine.ReadRecord[string](m, failureFile)
	return last, failure, errors.Join(err, failureErr)
}

func noteFailure(m *machine.Machine, failure error) error {
	if failure == nil {
		return m.Remove(failureFile)
	}
	return m.WriteRecord(failureFile, failure.Error())
}

func fileName(node string, taken time.Time) string {
	return "hyperkube-" + node + "-" + taken.Format(timeInName) + extension
}
