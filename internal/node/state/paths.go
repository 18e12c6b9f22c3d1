// Package state declares every file and folder in which a node remembers something, and the format of each record.
package state

// Dir lasts until a reset, and RunDir until the next boot.
const (
	Dir    = "/var/lib/hyperkube"
	RunDir = "/run/hyperkube"
)

const (
	// InterruptedMark exists while an install has the node's servers stopped.
	InterruptedMark = Dir + "/switching"
	// RolloutDir holds the bundles that a rollout sends, or has sent to this node.
	RolloutDir = Dir + "/rollout"
	// BackupDir is the default of KUBE_BACKUP_DIR.
	BackupDir = Dir + "/backups"
	// SnapshotDir holds copies of a single etcd's data from before an upgrade.
	SnapshotDir = Dir + "/etcd-snapshots"
	// BeforeUpgradeDir holds the backups that one of several control planes took before an upgrade.
	BeforeUpgradeDir = Dir + "/before-upgrade"
	// BeforeRestorePrefix and a time name the folder of the files that a restore replaced.
	BeforeRestorePrefix = Dir + "/before-restore-"
	// OriginalsDir holds the runtime's configuration files as they were before set-up changed them.
	OriginalsDir = Dir + "/before-hyperkube"
	// ImageDir is where the operator puts image archives to load.
	ImageDir = Dir + "/images"
	// RuntimeDir holds the bundled runtime's programs.
	RuntimeDir = Dir + "/runtime"
	// RuntimeStore holds its images.
	RuntimeStore = Dir + "/containerd"
)
