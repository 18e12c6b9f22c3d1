package state

import "time"

var (
	// BackupFile holds the schedule and the folder.
	BackupFile = Record[BackupSettings]{Path: Dir + "/backup.json", Format: 1}
	// LastBackupFile names the latest backup.
	LastBackupFile = Record[LastBackup]{Path: Dir + "/last-backup.json", Format: 1}
	// BackupFailureFile says why the last backup failed. It is in memory, since the cause is often a full disk.
	BackupFailureFile = Record[string]{Path: RunDir + "/backup-failure.json", Format: 1}
	// RestoringFile exists while a restore has the node's files and data half replaced.
	RestoringFile = Record[Restoring]{Path: Dir + "/restoring.json", Format: 1}
)

// Restoring is a restore that has begun.
type Restoring struct {
	// Arguments are those of `hyperkube node restore` that finish it.
	Arguments []string `json:"arguments"`
}

// LastBackup is the latest backup that the node took, wherever it went.
type LastBackup struct {
	Time      time.Time `json:"time"`
	File      string    `json:"file"`
	Encrypted bool      `json:"encrypted,omitempty"`
	// Volumes counts those that it holds. LeftOut says which it lacks and why, and Changed lists the claims
	// whose files changed while they were copied.
	Volumes int      `json:"volumes,omitempty"`
	LeftOut []string `json:"leftOut,omitempty"`
	Changed []string `json:"changed,omitempty"`
}

// BackupSettings are kube-env's, as set-up last applied them.
type BackupSettings struct {
	// Schedule is a systemd calendar, kubeenv.Never, or "" on a node that no set-up has given one yet.
	Schedule  string `json:"schedule,omitempty"`
	Dir       string `json:"dir"`
	Keep      int    `json:"keep"`
	NoVolumes bool   `json:"noVolumes,omitempty"`
	// Recipients are age's public keys, with a space between two.
	Recipients string `json:"recipients,omitempty"`
}
