package upgrade

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// RollbackCommand returns `hyperkube node rollback`.
func RollbackCommand() *cobra.Command {
	upgrader := Upgrader{}
	var restore bool
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Return to the release before the last install",
		Long: "Switches back as an upgrade would. Within a minor version the cluster's data stays as it is.\n" +
			"An older minor version cannot read it, so that takes --restore-snapshot.\n" +
			"With a package or a system extension, put the older one back first; this then restores its data.",
		Example: "  hyperkube node rollback\n  hyperkube node rollback --restore-snapshot",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if upgrader.KeepRelease && !restore {
				return cliutil.WrongUsage(errors.New("--keep-release needs --restore-snapshot"))
			}
			if err := checkMounts(cmdutil.Live(cmd)); err != nil {
				return err
			}
			return withUpgrader(cmd, "/", &upgrader, func() (string, error) { return upgrader.Rollback(cmd.Context(), restore) })
		},
	}
	cmd.Flags().BoolVar(&restore, "restore-snapshot", false,
		"also put back etcd's data from before the upgrade, dropping every change since")
	cmd.Flags().BoolVar(&upgrader.KeepRelease, "keep-release", false,
		"with --restore-snapshot, stay on this release, and only put back its data from before an upgrade that failed")
	switchFlags(cmd, &upgrader)
	return cmd
}

// checkMounts refuses a node that lacks a disk. With its records and keys out of sight, it would pass for a new machine.
func checkMounts(m *machine.Machine) error {
	folders, err := state.MountsFile.Read(m)
	if err == nil {
		err = mounts.Check(m, state.MountsFile, folders...)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	return nil
}

func switchFlags(cmd *cobra.Command, upgrader *Upgrader) {
	cmd.Flags().DurationVar(&upgrader.Timeout, "timeout", cmdutil.DefaultTimeout,
		"how long the node may make no progress before it goes back")
	cmd.Flags().BoolVar(&upgrader.Force, "force", false, "go back a minor version, having restored etcd's data yourself")
}

func withUpgrader(cmd *cobra.Command, root string, upgrader *Upgrader, do func() (string, error)) error {
	m, lock := cmdutil.MachineAt(cmd, root), machine.RootLock
	if root == "/" {
		if err := cmdutil.NeedRoot(cmd); err != nil {
			return err
		}
		lock = machine.NodeLock
	}
	held, err := m.WaitForLock(cmd.Context(), lock)
	if err != nil {
		return err
	}
	defer held.Close()
	if upgrader.Store, err = installed.Open(m.Root); err != nil {
		return err
	}
	defer upgrader.Store.Close()
	upgrader.Machine, upgrader.Image, upgrader.Log = m, root != "/", cmd.ErrOrStderr()
	result, err := do()
	if err == nil && result != "" {
		fmt.Fprintln(cmd.OutOrStdout(), result)
	}
	return err
}

// SnapshotCommand takes no lock: set-up holds that while it starts etcd's unit.
func SnapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:     installtree.SnapshotCommand,
		Short:   "Before etcd's unit starts, save its data if a package has replaced the release",
		Example: "  systemctl restart etcd",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m := cmdutil.Live(cmd)
			slot, err := installed.InUse(m)
			if err != nil {
				// An error would keep etcd from starting.
				m.Notef("warning: etcd's data is not saved: %v", err)
				return nil
			}
			return preupgrade.BeforeEtcd(cmd.Context(), m, slot.Release)
		},
	}
}

// ListFeaturesCommand is how an installer learns whether it may go to this release.
func ListFeaturesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     feature.Verb,
		Short:   "List the features of this program that earlier releases lack",
		Example: "  hyperkube node " + feature.Verb,
		Hidden:  true,
		Args:    cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), strings.Join(feature.All, "\n"))
		},
	}
}
