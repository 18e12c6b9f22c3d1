package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// FeaturesCommand is the verb of `hyperkube node` that prints Features, one a line.
const FeaturesCommand = "features"

// feature is something that a node may depend on, and that an earlier release would break or ignore.
type feature struct {
	// name is what one release tells another, so it never changes.
	name string
	// what completes "release TAG lacks", and remedy completes "first".
	what, remedy string
	// inUse answers from the disk, whether or not the servers run.
	inUse func(*machine.Machine) bool
	// carried, if set, says whether a release has the files that the feature needs beside the program.
	carried func(*installed.Slot) bool
}

// features has a row for each. A release has those that its own binary lists.
var features = []feature{
	{
		name: "members", what: "several control planes", inUse: etcd.HasPeers,
		remedy: "`hyperkube node remove` the others, delete " + state.MemberFile.Path + ", and run `hyperkube node configure`",
	},
	{
		name: "scheduled-backups", what: "the timer for backups", inUse: backup.InUse,
		remedy: "set `KUBE_BACKUP_SCHEDULE: never`, and run `hyperkube node configure`",
	},
	{
		name: "encrypted-secrets", what: "the decryption of Secrets", inUse: encryption.InUse,
		remedy: "set `KUBE_ENCRYPT_SECRETS: false` on each control plane, " +
			"and run `hyperkube node configure` there until it no longer warns",
	},
	{
		name: "carried-runtime", what: "a container runtime of its own",
		remedy:  "install containerd, set CONTAINER_RUNTIME_ENDPOINT in kube-env to its socket, and run `hyperkube node configure`",
		inUse:   func(m *machine.Machine) bool { return m.Exists(cri.BundledUnitFile) },
		carried: func(slot *installed.Slot) bool { return slot.Platform().Runtime != nil },
	},
}

// Features returns the names of the features that this program has.
func Features() (names []string) {
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

// checkFeatures refuses a staged release that lacks a feature in use.
func checkFeatures(ctx context.Context, m *machine.Machine, next *installed.Slot) error {
	// The binary is asked, since any hyperpack may have packed it.
	listed, err := m.Run(ctx, next.Binary, "node", FeaturesCommand)
	if err != nil {
		return fmt.Errorf("%s cannot run here, or is too old for this program to install, so nothing was changed: %w",
			next.Release.Tag, err)
	}
	var lacks []string
	for _, f := range features {
		if f.inUse(m) && (!slices.Contains(strings.Fields(listed), f.name) || f.carried != nil && !f.carried(next)) {
			lacks = append(lacks, fmt.Sprintf("%s, which this node uses; first %s", f.what, f.remedy))
		}
	}
	if len(lacks) > 0 {
		return fmt.Errorf("release %s lacks %s", next.Release.Tag, strings.Join(lacks, "\nand it lacks "))
	}
	return nil
}
