// Package feature is how one release asks another what it can do. The binary itself is asked, since any
// hyperpack may have packed it, and two builds may have the same tag.
package feature

import (
	"context"
	"strings"

	"hyperpack/internal/node/machine"
)

// Verb is the verb of `hyperkube node` that prints All, one on each line.
const Verb = "features"

// Other releases know a feature by its name, so a name never changes.
const (
	Members          = "members"
	ScheduledBackups = "scheduled-backups"
	EncryptedSecrets = "encrypted-secrets"
	BundledRuntime   = "carried-runtime"
	// Gate says that `install` compares the node's conditions before and after, and goes back if one has begun to fail.
	Gate = "gate"
	// Prepare is a flag of `install`, which then only loads the images.
	Prepare = "prepare"
	// Deltas says that `install` and `rollout` take deltas and several releases, and `install` --dry-run and --trust.
	Deltas = "deltas"
	// VolumeBackups says that the release serves `node volumes`, and reads a backup that holds some.
	VolumeBackups = "volume-backups"
	// EncryptedBackups says that it honours KUBE_BACKUP_RECIPIENTS.
	EncryptedBackups = "encrypted-backups"
	// Rotation says that the node takes its turns in a rotation of keys.
	Rotation = "rotation"
	// HeadStart is a flag of `configure`. It depends on the node, so a dry run prints its Offer.
	HeadStart = "head-start"
)

// All lists what this program can do on any node.
var All = []string{Members, ScheduledBackups, EncryptedSecrets, BundledRuntime, Gate, Prepare, Deltas, VolumeBackups, EncryptedBackups, Rotation}

// Offer returns the line by which a dry run says that it can use a feature on this node.
func Offer(name string) string { return "offer --" + name }

// Set is a release's answer.
type Set map[string]bool

// Parse reads the output of Verb, or of a dry run.
func Parse(answer string) Set {
	set := Set{}
	for line := range strings.Lines(answer) {
		set[strings.TrimPrefix(strings.TrimSpace(line), Offer(""))] = true
	}
	return set
}

// Ask runs a release's binary. It fails for the first release, which has no such verb.
func Ask(ctx context.Context, m *machine.Machine, binary string) (Set, error) {
	answer, err := m.Run(ctx, binary, "node", Verb)
	return Parse(answer), err
}
