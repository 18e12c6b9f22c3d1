package rollout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/state"
)

// Command returns `hyperkube node rollout`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "rollout FILE|URL... | --back | --current",
		Short: "Upgrade every node of the cluster, and then its product",
		Long: "Run it on a control-plane node, with a bundle or a delta for each architecture. It takes a backup, and\n" +
			"installs the release on the control-plane nodes and then the workers, draining each for a new minor version.\n" +
			"A product's charts come last. If they or a node fail, the charts and the nodes go back. Without charts it\n" +
			"stops at the first node that fails, and goes on from there when run again. It needs no ssh and no registry,\n" +
			"and outlives this terminal and a reboot: `systemctl stop hyperkube-rollout` stops it.\n" +
			"The files of several releases are put in order, and rolled out in turn.",
		Example: "  hyperkube node rollout hyperkube-linux-amd64.tar.zst\n" +
			"  hyperkube node rollout acme-shop-2.1.0-linux-amd64.run --values shop=site.yaml\n" +
			"  hyperkube node rollout https://example.com/v1.37.2/hyperkube-linux-amd64.tar.zst --key release.pub\n" +
			"  hyperkube node rollout acme-shop-2.2.0.delta acme-shop-2.3.0.delta\n" +
			"  hyperkube node rollout --back",
		Args: func(cmd *cobra.Command, arguments []string) error {
			if o.work || o.resume || o.Back || o.Current {
				return cobra.NoArgs(cmd, arguments)
			}
			return cobra.MinimumNArgs(1)(cmd, arguments)
		},
		RunE: func(cmd *cobra.Command, locations []string) error {
			if o.resume {
				return Resume(cmd.Context(), cmdutil.Live(cmd))
			} else if !o.work {
				return o.start(cmd, locations)
			}
			return workAll(cmd.Context(), cmdutil.Live(cmd), func(result string) { fmt.Fprintln(cmd.OutOrStdout(), result) })
		},
	}
	o.source.Add(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&o.Timeout, "timeout", cmdutil.DefaultTimeout, "how long a node, or the product, may make no progress before it goes back")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 10*time.Minute, "how long a node's pods may take to leave it, and to be back")
	flags.StringSliceVar(&o.Skip, "skip", nil, "leave the node `NAME` as it is")
	flags.StringArrayVar(&o.valueFiles, "values", nil, values.FlagUsage)
	flags.BoolVar(&o.Back, "back", false, "take the cluster and its product to the release before")
	flags.BoolVar(&o.RestoreVolumes, "restore-volumes", false, "with --back, also take the volumes back to before the last rollout, which undoes a migration")
	flags.StringArrayVarP(&o.identityFiles, "identity", "i", nil, "with --restore-volumes, open the rollout's backup with age's secret key in `FILE`")
	flags.BoolVar(&o.Current, "current", false, "bring every node to this node's release, with no file")
	flags.BoolVar(&o.DryRun, "dry-run", false, "only check the files against the cluster, and list the steps")
	flags.BoolVar(&o.work, WorkFlag, false, "be the rollout's unit")
	flags.BoolVar(&o.resume, installtree.ResumeFlag, false, "start the unit of a rollout that was interrupted")
	flags.Lookup(WorkFlag).Hidden, flags.Lookup(installtree.ResumeFlag).Hidden = true, true
	return cmd
}

type options struct {
	Request
	source                    cmdutil.SourceFlags
	valueFiles, identityFiles []string
	work, resume              bool
}

func (o *options) start(cmd *cobra.Command, locations []string) (err error) {
	ctx, m, flags := cmd.Context(), cmdutil.Live(cmd), cmd.Flags()
	switch {
	case o.Timeout <= 0 || o.DrainTimeout <= 0:
		return cliutil.WrongUsage(errors.New("--timeout and --drain-timeout must be above zero"))
	case o.Back && o.Current:
		return cliutil.WrongUsage(errors.New("--back does not go with --current"))
	case o.RestoreVolumes && !o.Back, len(o.identityFiles) > 0 && !o.RestoreVolumes:
		return cliutil.WrongUsage(errors.New("--restore-volumes goes with --back, and --identity with both"))
	case o.RestoreVolumes && len(o.Skip) > 0:
		return cliutil.WrongUsage(errors.New("--restore-volumes does not go with --skip; go back without it, and then run `hyperkube node restore --volumes`"))
	case len(locations) == 0 && (flags.Changed("sha256") || flags.Changed("key")):
		return cliutil.WrongUsage(errors.New("--back and --current read no file, so they take neither --sha256 nor --key"))
	}
	if _, err := o.source.Sources(cmd, m, locations...); err != nil {
		return err
	}
	if err := cmdutil.NeedRunningMachine(cmd); err != nil {
		return err
	}
	var source Source
	if source.Values, err = values.ReadFlags(o.valueFiles); err != nil {
		return err
	}
	if err := Check(ctx, m); err != nil {
		return err
	}
	if err := o.endEarlier(ctx, m); err != nil {
		return err
	}
	if o.Current {
		step, err := currentStep(ctx, m)
		if err != nil {
			return err
		}
		defer step.Files[0].File.Close()
		source.Steps = append(source.Steps, step)
	} else if !o.Back {
		// The end of an earlier rollout may have changed this node's keys.
		sources, err := o.source.Sources(cmd, m, locations...)
		if err != nil {
			return err
		}
		files, closeFiles, err := cmdutil.OpenFiles(cmd, m, sources)
		defer closeFiles()
		if err == nil {
			source.Steps, err = cmdutil.Chain(ctx, m, files)
		}
		if err != nil {
			return err
		}
	}
	if o.Program, err = os.Executable(); err != nil {
		return err
	}
	if err := o.startWithVolumes(ctx, m, source); err != nil {
		return err
	}
	return Follow(ctx, m)
}

func (o *options) startWithVolumes(ctx context.Context, m *machine.Machine, source Source) error {
	if o.RestoreVolumes {
		identities, err := backup.ReadIdentities(o.identityFiles)
		if err != nil {
			return err
		}
		held, err := holdVolumes(ctx, m, identities, o.DryRun)
		if err != nil {
			return fmt.Errorf("no node was changed: %w", err)
		}
		defer held.Close()
	}
	return Start(ctx, m, o.Request, source)
}

// endEarlier takes back a rollout that was stopped where no other may begin.
func (o *options) endEarlier(ctx context.Context, m *machine.Machine) error {
	earlier, _ := state.RolloutFile.Read(m)
	switch {
	case earlier != nil && o.DryRun && !earlier.DryRun:
		return fmt.Errorf("the rollout of %s is unfinished; run its command again first", earlier.Name)
	case earlier == nil || !mustEnd(earlier.Stage):
		return nil
	}
	if err := Resume(ctx, m); err != nil {
		return err
	}
	// It ends as a failure, which its own lines explain.
	if err := Follow(ctx, m); ctx.Err() != nil {
		return err
	}
	if o.Back || o.Current {
		// These go by this node's releases, which have just changed.
		return fmt.Errorf("the unfinished rollout of %s had to end first; run this command again if you still need it", earlier.Name)
	}
	m.Notef("the unfinished rollout of %s has ended; now the one that you asked for begins", earlier.Name)
	return nil
}
