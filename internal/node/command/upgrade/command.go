package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// InstallCommand returns `hyperkube node install`.
func InstallCommand(fillImage FillImage) *cobra.Command {
	var sourceFlags cmdutil.SourceFlags
	var upgrader Upgrader
	var root, envFile string
	var valueFiles []string
	var prepare bool
	cmd := &cobra.Command{
		Use:   "install BUNDLE|URL",
		Short: "Install a release's bundle, or upgrade to it",
		Long: "Checks the whole bundle, then installs its binary, links, units and images. On a running node it\n" +
			"saves etcd's data, switches, and goes back by itself if the node does not become healthy.\n" +
			"BUNDLE may be a release's self-installing file. Running that file runs this command on it.\n" +
			"After one install with --key, the node takes only releases signed by that key, until --key names another.",
		Example: "  hyperkube node install hyperkube-linux-amd64.tar.zst\n" +
			"  ./hyperkube-linux-amd64.run --env kube-env\n" +
			"  ./acme-shop-2.1.0-linux-amd64.run --env kube-env --values shop=site.yaml\n" +
			"  hyperkube node install https://example.com/v1.37.2/hyperkube-linux-amd64.tar.zst --key release.pub\n" +
			"  hyperkube node install hyperkube-linux-arm64.tar.zst --root /mnt/image",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			// An unset shell variable must not aim at the running machine, or leave it without its kube-env.
			for _, name := range []string{"root", "env"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return cliutil.WrongUsage(fmt.Errorf("--%s is empty", name))
				}
			}
			if upgrader.Force && cmd.Flags().Changed("root") {
				return cliutil.WrongUsage(errors.New("--force is for a running machine, and does not go with --root"))
			}
			// Wrong usage is reported before a missing root.
			resolved, rootErr := cmdutil.RealDir(root)
			root = cmp.Or(resolved, root)
			if root == "/" {
				if err := checkMounts(cmdutil.Live(cmd)); err != nil {
					return err
				}
			}
			sources, err := sourceFlags.Sources(cmd, cmdutil.MachineAt(cmd, root), arguments...)
			if err := cmp.Or(err, rootErr); err != nil {
				return err
			}
			if upgrader.NewKubeEnv = envFile != ""; upgrader.NewKubeEnv {
				if err := checkEnvEarly(envFile); err != nil {
					return err
				}
			}
			given, err := values.ReadFlags(valueFiles)
			if err != nil {
				return err
			}
			verified, err := cmdutil.OpenBundle(cmd, sources[0])
			if err != nil {
				return err
			}
			defer verified.File.Close()
			if err := cmdutil.CheckValuesFor(verified.Release, given); err != nil {
				return err
			}
			if upgrader.ValuesFlags, err = valuesFlags(given); err != nil {
				return err
			}
			if prepare {
				return withUpgrader(cmd, root, &upgrader, func() (string, error) { return upgrader.Prepare(cmd.Context(), verified.Bundle) })
			}
			if root == "/" {
				if err := checkHostEarly(cmd.Context(), cmdutil.Live(cmd), verified.Platform().Runtime, envFile); err != nil {
					return err
				}
			}
			err = withUpgrader(cmd, root, &upgrader, func() (string, error) { return install(cmd, &upgrader, verified, given) })
			if err != nil || envFile == "" {
				return err
			}
			return configureInstalled(cmd, root, envFile, &upgrader, fillImage)
		},
	}
	sourceFlags.Add(cmd)
	cmd.Flags().StringVar(&envFile, "env", "", "then configure the node with the kube-env in `FILE`")
	cmd.Flags().StringVar(&root, "root", "/", "install into the mounted image at `DIR`, and run nothing")
	cmd.Flags().StringArrayVar(&valueFiles, "values", nil, values.FlagUsage)
	cmd.Flags().BoolVar(&prepare, feature.Prepare, false, "for a rollout: only check the release, and load its images")
	cmd.Flags().Lookup(feature.Prepare).Hidden = true
	switchFlags(cmd, &upgrader)
	return cmd
}

// install remembers the release's keys once it is in use, even if its set-up then fails.
func install(cmd *cobra.Command, upgrader *Upgrader, b bundle.Opened, given values.Set) (string, error) {
	result, err := upgrader.Install(cmd.Context(), b.Bundle)
	if current, _ := upgrader.Store.Current(); current != nil && current.ID == b.ID {
		err = errors.Join(err, b.Next.Remember(upgrader.Machine))
	}
	if setUpRuns := upgrader.live() && (upgrader.NewKubeEnv || upgrader.Machine.Exists(component.KubeEnvFile)); err == nil && !setUpRuns {
		err = given.Write(upgrader.Machine)
	}
	return result, err
}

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
	if err == nil {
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
