package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
)

type installOptions struct {
	Upgrader
	source          cmdutil.SourceFlags
	root, envFile   string
	valueFiles      []string
	prepare, dryRun bool
}

// InstallCommand returns `hyperkube node install`.
func InstallCommand(fillImage FillImage) *cobra.Command {
	var o installOptions
	cmd := &cobra.Command{
		Use:   "install FILE|URL...",
		Short: "Install a release, or upgrade to it",
		Long: "Checks the whole file, then installs its binary, links, units and images. On a running node it\n" +
			"saves etcd's data, switches, and goes back by itself if the node does not become healthy.\n" +
			"FILE is a bundle, a delta, or a self-installing file. Running the last runs this command on it.\n" +
			"Several files are put in order, and installed in turn. Run the same command again to go on after a stop.\n" +
			"After one install with --key, the node takes only releases signed by that key, until --key names another.",
		Example: "  hyperkube node install hyperkube-linux-amd64.tar.zst\n" +
			"  ./hyperkube-linux-amd64.run --env kube-env\n" +
			"  ./acme-shop-2.1.0-linux-amd64.run --env kube-env --values shop=site.yaml\n" +
			"  hyperkube node install acme-shop-2.2.0.delta acme-shop-2.3.0.delta\n" +
			"  hyperkube node install https://example.com/v1.37.2/hyperkube-linux-amd64.tar.zst --key release.pub\n" +
			"  hyperkube node install hyperkube-linux-arm64.tar.zst --root /mnt/image",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, locations []string) error {
			if err := o.run(cmd, locations); err != nil || o.envFile == "" || o.prepare || o.dryRun {
				return err
			}
			return configureInstalled(cmd, o.root, o.envFile, &o.Upgrader, fillImage)
		},
	}
	o.source.Add(cmd)
	o.source.AddTrust(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.envFile, "env", "", "then configure the node with the kube-env in `FILE`")
	flags.StringVar(&o.root, "root", "/", "install into the mounted image at `DIR`, and run nothing")
	flags.StringArrayVar(&o.valueFiles, "values", nil, values.FlagUsage)
	flags.BoolVar(&o.dryRun, "dry-run", false, "only check the files against this machine, and list the steps")
	flags.BoolVar(&o.prepare, feature.Prepare, false, "for a rollout: only check the release, and load its images")
	flags.Lookup(feature.Prepare).Hidden = true
	switchFlags(cmd, &o.Upgrader)
	return cmd
}

// sources refuses what it can before any file is read.
func (o *installOptions) sources(cmd *cobra.Command, locations []string) ([]bundle.Source, error) {
	if err := cliutil.RefuseEmpty(cmd, "root", "env"); err != nil {
		return nil, err
	}
	if o.Force && cmd.Flags().Changed("root") {
		return nil, cliutil.WrongUsage(errors.New("--force is for a running machine, and does not go with --root"))
	}
	// Wrong usage is reported before a missing root.
	resolved, rootErr := cmdutil.RealDir(o.root)
	if o.root = cmp.Or(resolved, o.root); o.root == "/" {
		if err := checkMounts(cmdutil.Live(cmd)); err != nil {
			return nil, err
		}
	}
	sources, err := o.source.Sources(cmd, cmdutil.MachineAt(cmd, o.root), locations...)
	if err = cmp.Or(err, rootErr); err == nil && o.envFile != "" {
		o.NewKubeEnv, err = true, checkEnvEarly(o.envFile)
	}
	return sources, err
}

func (o *installOptions) run(cmd *cobra.Command, locations []string) error {
	ctx := cmd.Context()
	sources, err := o.sources(cmd, locations)
	if err != nil {
		return err
	}
	given, err := values.ReadFlags(o.valueFiles)
	if err != nil {
		return err
	}
	m := cmdutil.MachineAt(cmd, o.root)
	files, closeFiles, err := cmdutil.OpenFiles(cmd, m, sources)
	defer closeFiles()
	if err != nil {
		return err
	}
	if files, err = forMachine(files, o.root != "/"); err != nil {
		return err
	}
	steps, err := cmdutil.Chain(ctx, m, files)
	if err != nil {
		return err
	}
	last := steps[len(steps)-1].Files[0]
	if err := cmdutil.CheckValuesFor(last.Release, given); err != nil {
		return err
	}
	if o.root == "/" && !o.prepare {
		if err := checkHostEarly(ctx, m, last.Platform().Runtime, o.envFile); err != nil {
			return err
		}
	}
	if o.dryRun {
		return withUpgrader(cmd, o.root, &o.Upgrader, func() (string, error) { return describeSteps(steps), o.CheckSteps(ctx, steps, o.prepare) })
	}
	return o.takeSteps(cmd, steps, given)
}

// takeSteps gives the site's values only to the last release, for which they were written.
func (o *installOptions) takeSteps(cmd *cobra.Command, steps []bundle.Step, given values.Set) error {
	if len(steps) == 1 {
		return o.take(cmd, steps[0], given, false)
	}
	if err := withUpgrader(cmd, o.root, &o.Upgrader, func() (string, error) { return "", o.CheckSteps(cmd.Context(), steps, false) }); err != nil {
		return err
	}
	for i, step := range steps {
		var own values.Set
		if i == len(steps)-1 {
			own = given
		}
		err := context.Cause(cmd.Context())
		if err == nil {
			o.Machine.Notef("step %d of %d: %s", i+1, len(steps), step.Name())
			err = o.take(cmd, step, own, i > 0 && !o.Image && canDelegate(cmd.Context(), o.Machine))
		}
		if err != nil {
			return fmt.Errorf("stopped at %s: %w\nRun the same command again to go on", step.Name(), err)
		}
	}
	return nil
}

func (o *installOptions) take(cmd *cobra.Command, step bundle.Step, given values.Set, delegated bool) (err error) {
	if o.ValuesFlags, err = valuesFlags(given); err != nil {
		return err
	}
	if delegated {
		result, err := o.delegate(cmd.Context(), step)
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), result)
		}
		return err
	}
	return withUpgrader(cmd, o.root, &o.Upgrader, func() (string, error) {
		if o.prepare {
			return o.Prepare(cmd.Context(), step.Files[0].Bundle)
		}
		return o.installStep(cmd.Context(), step, given)
	})
}

// installStep remembers the release's keys once it is in use, even if its set-up then fails.
func (u *Upgrader) installStep(ctx context.Context, step bundle.Step, given values.Set) (string, error) {
	if err := u.checkKeysUnchanged(step); err != nil {
		return "", err
	}
	b := step.Files[0].Bundle
	result, err := u.Install(ctx, b, step.Next)
	if current, _ := u.Store.Current(); current != nil && current.ID == b.ID {
		err = errors.Join(err, u.Store.RememberKeys(u.Machine, step.Next))
	}
	if setUpRuns := u.live() && (u.NewKubeEnv || u.Machine.Exists(component.KubeEnvFile)); err == nil && !setUpRuns {
		err = given.Write(u.Machine)
	}
	return result, err
}

// checkKeysUnchanged refuses a file that was verified, before the node's lock was held, by keys that another install
// has replaced since.
func (u *Upgrader) checkKeysUnchanged(step bundle.Step) error {
	if !step.Files[0].Source.Remembered {
		return nil
	}
	own, _, err := cmdutil.OwnPolicy(u.Machine)
	if err == nil && len(own.Keys) > 0 && !own.Keys.Equal(step.Policy.Keys) && !own.Keys.Equal(step.Next.Keys) {
		return errors.New("the keys that this node trusts have changed meanwhile; run this again")
	}
	return err
}
