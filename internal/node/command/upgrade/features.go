package upgrade

import (
	"context"
	"fmt"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// dependency is a feature that a node may rely on, and that an earlier release would break or ignore.
type dependency struct {
	// what completes "release TAG lacks", and remedy completes "first".
	name, what, remedy string
	// inUse reads only the disk, so it works while the servers are stopped.
	inUse func(*machine.Machine) bool
	// hasFiles, if set, reports whether a release has the files that the feature needs.
	hasFiles func(*installed.Slot) bool
}

var dependencies = []dependency{
	{
		name: feature.Members, what: "several control planes", inUse: etcd.HasPeers,
		remedy: "`hyperkube node remove` the others, delete " + state.MemberFile.Path + ", and run `hyperkube node configure`",
	},
	{
		name: feature.ScheduledBackups, what: "the timer for backups", inUse: backup.InUse,
		remedy: "set `KUBE_BACKUP_SCHEDULE: never`, and run `hyperkube node configure`",
	},
	{
		name: feature.EncryptedBackups, what: "the encryption of backups", inUse: backup.Encrypts,
		remedy: "take KUBE_BACKUP_RECIPIENTS out of kube-env, and run `hyperkube node configure`",
	},
	{
		name: feature.EncryptedSecrets, what: "the decryption of Secrets", inUse: encryption.InUse,
		remedy: "set `KUBE_ENCRYPT_SECRETS: false` on each control plane, " +
			"and run `hyperkube node configure` there until it no longer warns",
	},
	{name: feature.Rotation, what: "the rotation of keys", inUse: rotation.IsMidway, remedy: "wait for it with `hyperkube node rotate`"},
	{
		name: feature.Rotation, what: "the list of the cluster's former CAs", inUse: hasFormerToken,
		remedy: "remove KUBE_JOIN_TOKEN from kube-env, and run `hyperkube node configure`",
	},
	{
		name: feature.BundledRuntime, what: "a container runtime of its own",
		remedy:   "install containerd, set CONTAINER_RUNTIME_ENDPOINT in kube-env to its socket, and run `hyperkube node configure`",
		inUse:    func(m *machine.Machine) bool { return m.Exists(cri.BundledUnitFile) },
		hasFiles: func(slot *installed.Slot) bool { return slot.Platform().Runtime != nil },
	},
}

// hasFormerToken reports whether kube-env's token is from before a rotation of the CA, and would pass for another cluster's.
func hasFormerToken(m *machine.Machine) bool {
	own, _ := state.RotationFile.Read(m)
	env, err := kubeenv.Parse(component.KubeEnvFile, []byte(m.Text(component.KubeEnvFile)))
	if err != nil {
		return false
	}
	token, err := join.Parse(env.JoinToken)
	return err == nil && token.IsFrom(own.FormerCAs) && !token.IsFrom(m.Text(component.CAFile))
}

// checkFeatures refuses a staged release that lacks a feature in use.
func checkFeatures(ctx context.Context, m *machine.Machine, next *installed.Slot) error {
	has, err := feature.Ask(ctx, m, next.Binary)
	if err != nil {
		return fmt.Errorf("%s cannot run here, or is too old for this program to install, so nothing was changed: %w",
			next.Release.Tag, err)
	}
	var lacks []string
	for _, f := range dependencies {
		if f.inUse(m) && (!has[f.name] || f.hasFiles != nil && !f.hasFiles(next)) {
			lacks = append(lacks, fmt.Sprintf("%s, which this node uses; first %s", f.what, f.remedy))
		}
	}
	if len(lacks) > 0 {
		return fmt.Errorf("release %s lacks %s", next.Release.Tag, strings.Join(lacks, "\nand it lacks "))
	}
	return nil
}
