package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

type configureOptions struct {
	envFile, root string
	dryRun        bool
	trustClock    bool
	timeout       time.Duration
	// These are how one release's installer calls another release.
	releaseDir          string
	lockHeld, headStart bool
	kind                runKind
	// valuesFlags are the arguments of --values, and values their files.
	valuesFlags []string
	values      values.Set
}

// Command returns `hyperkube node configure`.
func Command() *cobra.Command {
	var o configureOptions
	cmd := &cobra.Command{
		Use:   "configure",
		Short: "Set the node up from its kube-env",
		Long: "Loads the images, makes or renews credentials, writes the node's files, restarts what changed,\n" +
			"and waits until the node is Ready. It runs at every boot, and is safe to run again.",
		Example: "  hyperkube node configure\n  hyperkube node configure --env new-kube-env --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := cliutil.RefuseEmpty(cmd, "root", "env"); err != nil {
				return err
			}
			if o.root, err = cmdutil.RealDir(o.root); err != nil {
				return err
			}
			if o.values, err = values.ReadFlags(o.valuesFlags); err != nil {
				return err
			}
			switch {
			case o.root != "/":
				return o.fillImage(cmd, cmdutil.MachineAt(cmd, o.root))
			case o.dryRun:
				return o.printDryRun(cmd, cmdutil.Live(cmd))
			}
			return o.configure(cmd, cmdutil.Live(cmd))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.envFile, "env", "", "read the kube-env in `FILE`, and make it the node's (default "+component.KubeEnvFile+")")
	flags.StringArrayVar(&o.valuesFlags, "values", nil, values.FlagUsage)
	flags.StringVar(&o.root, "root", "/", "only write the files into the image at `DIR`; a kube-env with a secret stays out")
	flags.BoolVar(&o.dryRun, "dry-run", false, "check the kube-env, and list what a run would change")
	flags.BoolVar(&o.trustClock, "trust-clock", false, "the clock is right: replace certificates that were made for a later date")
	flags.DurationVar(&o.timeout, "timeout", cmdutil.DefaultTimeout, "how long a wait may go without progress")
	flags.StringVar(&o.releaseDir, "release-dir", "", "with --dry-run, take the release from `DIR`")
	flags.BoolVar(&o.lockHeld, "lock-held", false, "the caller holds the node's lock")
	flags.BoolVar(&o.headStart, feature.HeadStart, false, "start the servers first, as a dry run has offered")
	for _, name := range []string{"release-dir", "lock-held", feature.HeadStart} {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

// FillImage is `node configure --root ROOT --env FILE`.
func FillImage(cmd *cobra.Command, root, envFile string) error {
	return configureOptions{envFile: envFile, root: root}.fillImage(cmd, cmdutil.MachineAt(cmd, root))
}

// ConfigureLocked is `node configure`, for a caller that holds the node's lock.
func ConfigureLocked(cmd *cobra.Command, m *machine.Machine) error {
	return configureOptions{timeout: cmdutil.DefaultTimeout, lockHeld: true}.configure(cmd, m)
}

// request reads the kube-env once, since it may be a pipe.
func (o configureOptions) request(m *machine.Machine, slot *installed.Slot) (request Request, err error) {
	request = Request{Slot: slot, EnvName: o.envFile, Timeout: o.timeout, Staged: o.releaseDir != "", Values: o.values, Installer: o.lockHeld}
	request.TrustClock = o.trustClock
	if o.envFile == "" {
		request.EnvName = m.Path(component.KubeEnvFile)
	}
	request.EnvText, err = kubeenv.ReadFile(request.EnvName)
	return request, err
}

func (o configureOptions) prepare(ctx context.Context, m *machine.Machine, slot *installed.Slot) (*Setup, error) {
	if o.kind == resume {
		return fromApplied(ctx, m, slot, resume)
	}
	request, err := o.request(m, slot)
	if err != nil {
		return nil, err
	}
	return New(ctx, m, request)
}

func (o configureOptions) fillImage(cmd *cobra.Command, image *machine.Machine) error {
	slot, err := installed.InUse(image)
	if errors.Is(err, installed.ErrEmpty) {
		if own, ownErr := installed.InUse(cmdutil.Live(cmd)); ownErr == nil {
			slot, err = own, nil
		}
	}
	if err != nil {
		return err
	}
	request, err := o.request(image, slot)
	if err != nil {
		return err
	}
	changes, err := ForImage(image, request)
	if err == nil && !o.dryRun {
		err = errors.Join(changes.Apply(image.Root), o.values.Write(image))
	}
	if err != nil {
		return err
	}
	for _, file := range changes.Remove {
		fmt.Fprintln(cmd.OutOrStdout(), "remove", file.Path)
	}
	for _, file := range changes.Write {
		fmt.Fprintln(cmd.OutOrStdout(), "write", file.Path)
	}
	return nil
}

func (o configureOptions) printDryRun(cmd *cobra.Command, m *machine.Machine) (err error) {
	slot := &installed.Slot{Dir: o.releaseDir, Binary: filepath.Join(o.releaseDir, "hyperkube")}
	if o.releaseDir == "" {
		slot, err = installed.InUse(m)
	} else {
		slot.Release, err = releaseinfo.Read(o.releaseDir)
	}
	if err != nil {
		return err
	}
	s, err := o.prepare(cmd.Context(), m, slot)
	if err != nil {
		return err
	}
	changes, err := s.DryRun(cmd.Context())
	for _, change := range changes {
		fmt.Fprintln(cmd.OutOrStdout(), change)
	}
	if err == nil && s.CanHaveHeadStart(cmd.Context()) {
		fmt.Fprintln(cmd.OutOrStdout(), feature.Offer(feature.HeadStart))
	}
	return err
}

func (o configureOptions) configure(cmd *cobra.Command, m *machine.Machine) error {
	ctx := cmd.Context()
	if err := cmdutil.NeedRunningMachine(cmd); err != nil {
		return err
	}
	started, err := installed.InUse(m)
	if err != nil {
		return err
	}
	unlock := func() {}
	if !o.lockHeld {
		held, err := m.WaitForLock(ctx, machine.NodeLock)
		if err != nil {
			return err
		}
		unlock = sync.OnceFunc(func() { held.Close() })
		defer unlock()
		if err := installed.Recover(m); err != nil {
			return err
		}
	}
	slot, err := installed.InUse(m)
	if err != nil {
		return err
	}
	if slot.ID != started.ID {
		// This program would write the files of the release that it came with. A kube-env or values may have been a pipe.
		if m.Root == "/" && !o.lockHeld && o.envFile == "" && len(o.values) == 0 {
			return syscall.Exec("/"+installtree.Binary, os.Args, os.Environ())
		}
		return fmt.Errorf("%s was installed meanwhile; run this again", slot.Release.Tag)
	}
	s, err := o.prepare(ctx, m, slot)
	if err == nil && o.headStart {
		err = s.HeadStart(ctx)
	}
	if err == nil {
		err = s.Check(ctx)
	}
	if err != nil && (len(o.values) > 0 || o.envFile != "" && o.envFile != component.KubeEnvFile) {
		// The node itself is as it was.
		return err
	}
	if err == nil {
		var release func()
		release, err = takeOver(ctx, m, o.kind)
		defer release()
	}
	if err == nil {
		err = state.Outcome{Phase: state.Running}.Publish(m, slot.Release.VersionAndProduct())
	}
	if err == nil {
		err = s.Apply(ctx)
	}
	outcome := state.Outcome{Phase: state.Finished}
	if unlock(); err == nil {
		outcome.Message, err = s.Finish(ctx)
	}
	if err != nil {
		err = explainDamage(ctx, m, err)
		outcome = state.Outcome{Phase: state.Failed, Message: err.Error()}
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), outcome.Message)
	}
	return errors.Join(err, outcome.Publish(m, slot.Release.VersionAndProduct()))
}
