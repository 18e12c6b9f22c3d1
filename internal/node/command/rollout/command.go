package rollout

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/state"
)

// Command returns `hyperkube node rollout`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "rollout BUNDLE|URL... | --back",
		Short: "Upgrade every node of the cluster, and then its product",
		Long: "Run it on a control-plane node, with a bundle for each architecture in the cluster. It takes a backup, and\n" +
			"installs the release on the control-plane nodes and then the workers, draining each for a new minor version.\n" +
			"A product's charts come last. If they or a node fail, the charts and the nodes go back. Without charts it\n" +
			"stops at the first node that fails, and goes on from there when run again. It needs no ssh and no registry,\n" +
			"and outlives this terminal and a reboot: `systemctl stop hyperkube-rollout` stops it.",
		Example: "  hyperkube node rollout hyperkube-linux-amd64.tar.zst\n" +
			"  hyperkube node rollout acme-shop-2.1.0-linux-amd64.run --values shop=site.yaml\n" +
			"  hyperkube node rollout https://example.com/v1.37.2/hyperkube-linux-amd64.tar.zst --key release.pub\n" +
			"  hyperkube node rollout --back",
		Args: func(cmd *cobra.Command, arguments []string) error {
			if o.work || o.resume || o.Back {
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
			result, err := Work(cmd.Context(), cmdutil.Live(cmd))
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), result)
			}
			return err
		},
	}
	o.source.Add(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&o.Timeout, "timeout", cmdutil.DefaultTimeout, "how long a node, or the product, may make no progress before it goes back")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 10*time.Minute, "how long a node's pods may take to leave it, and to be back")
	flags.StringSliceVar(&o.Skip, "skip", nil, "leave the node `NAME` as it is")
	flags.StringArrayVar(&o.valueFiles, "values", nil, values.FlagUsage)
	flags.BoolVar(&o.Back, "back", false, "take the cluster and its product to the release before")
	flags.BoolVar(&o.work, WorkFlag, false, "be the rollout's unit")
	flags.BoolVar(&o.resume, installtree.ResumeFlag, false, "start the unit of a rollout that was interrupted")
	flags.Lookup(WorkFlag).Hidden, flags.Lookup(installtree.ResumeFlag).Hidden = true, true
	return cmd
}

type options struct {
	Request
	source       cmdutil.SourceFlags
	valueFiles   []string
	work, resume bool
}

func (o *options) start(cmd *cobra.Command, locations []string) (err error) {
	ctx, m, flags := cmd.Context(), cmdutil.Live(cmd), cmd.Flags()
	switch {
	case o.Timeout <= 0 || o.DrainTimeout <= 0:
		return cliutil.WrongUsage(errors.New("--timeout and --drain-timeout must be above zero"))
	case len(locations) > 1 && flags.Changed("sha256"):
		return cliutil.WrongUsage(errors.New("--sha256 is the digest of one bundle; for several, use --key"))
	case o.Back && (flags.Changed("sha256") || flags.Changed("key")):
		return cliutil.WrongUsage(errors.New("--back reads no file, so it takes neither --sha256 nor --key"))
	}
	sources, err := o.source.Sources(cmd, m, locations...)
	if err != nil {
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
	if earlier, _ := state.RolloutFile.Read(m); earlier != nil && mustEnd(earlier.Stage) {
		if err := Resume(ctx, m); err != nil {
			return err
		}
		// It ends as a failure, which its own lines explain.
		_ = Follow(ctx, m)
		return fmt.Errorf("the unfinished rollout of %s had to end first; run this command again if you still need it", earlier.Name)
	}
	for _, each := range sources {
		verified, err := cmdutil.OpenBundle(cmd, each)
		if err != nil {
			return err
		}
		defer verified.File.Close()
		source.Bundles, source.Policy = append(source.Bundles, verified), each.Policy
	}
	if o.Program, err = os.Executable(); err != nil {
		return err
	}
	if err := Start(ctx, m, o.Request, source); err != nil {
		return err
	}
	return Follow(ctx, m)
}
