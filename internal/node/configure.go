package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/record"
	"hyperpack/internal/node/setup"
	"hyperpack/internal/node/upgrade"
)

type configureOptions struct {
	envFile, root string
	dryRun        bool
	timeout       time.Duration
	// These two are how one release's installer calls another release.
	releaseDir string
	lockHeld   bool
}

func configureCommand() *cobra.Command {
	var o configureOptions
	cmd := &cobra.Command{
		Use:   "configure",
		Short: "Set the node up from its kube-env",
		Long: "Loads the images, makes or renews credentials, writes the node's files, restarts what changed,\n" +
			"and waits until the node is Ready. It runs at every boot, and is safe to run again.",
		Example: "  hyperkube node configure\n  hyperkube node configure --env new-kube-env --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.root == "" {
				return cliutil.WrongUsage(errors.New("--root is empty"))
			}
			if o.root, err = realDir(o.root); err != nil {
				return err
			}
			if o.envFile == "" {
				o.envFile = filepath.Join(o.root, component.KubeEnvFile)
			}
			switch {
			case o.root != "/":
				return o.writeFiles(cmd)
			case o.dryRun:
				return o.rehearse(cmd)
			}
			return o.configure(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.envFile, "env", "", "read the kube-env in `FILE`, and make it the node's (default "+component.KubeEnvFile+")")
	flags.StringVar(&o.root, "root", "/", "only write the files, without secrets, into the image at `DIR`")
	flags.BoolVar(&o.dryRun, "dry-run", false, "check the kube-env, and list the files that would change")
	flags.DurationVar(&o.timeout, "timeout", upgrade.DefaultTimeout, "how long to wait at each step for the cluster")
	flags.StringVar(&o.releaseDir, "release-dir", "", "with --dry-run, take the release from `DIR`")
	flags.BoolVar(&o.lockHeld, "lock-held", false, "the caller holds the node's lock")
	flags.Lookup("release-dir").Hidden, flags.Lookup("lock-held").Hidden = true, true
	return cmd
}

// writeFiles knows nothing of the machine that the image will be, which finds its name and address at boot.
func (o configureOptions) writeFiles(cmd *cobra.Command) error {
	env, err := kubeenv.Read(o.envFile)
	if err != nil {
		return err
	}
	slot, err := releaseInUse(o.root)
	if errors.Is(err, installed.ErrEmpty) {
		if own, ownErr := releaseInUse("/"); ownErr == nil {
			slot, err = own, nil
		}
	}
	if err != nil {
		return err
	}
	plan, err := setup.Plan(slot.Release, slot.Dir, env, render.Host{})
	if err != nil {
		return err
	}
	for _, warning := range plan.Warnings {
		notef(cmd)("warning: %s", warning)
	}
	changes, err := plan.Changes(o.root)
	if err == nil && !o.dryRun {
		err = changes.Apply(o.root)
	}
	if err == nil {
		printChanges(cmd, changes)
	}
	return err
}

func printChanges(cmd *cobra.Command, changes *render.Changes) {
	for _, file := range changes.Remove {
		fmt.Fprintln(cmd.OutOrStdout(), "remove", file.Path)
	}
	for _, file := range changes.Write {
		fmt.Fprintln(cmd.OutOrStdout(), "write", file.Path)
	}
}

func (o configureOptions) prepare(cmd *cobra.Command, slot *installed.Slot) (*setup.Setup, error) {
	// Read once, since it may be a pipe.
	text, err := kubeenv.ReadFile(o.envFile)
	if err != nil {
		return nil, err
	}
	env, err := kubeenv.Parse(o.envFile, text)
	if err != nil {
		return nil, err
	}
	s := &setup.Setup{Slot: slot, Env: env, EnvText: text, Now: time.Now(), Timeout: o.timeout, Notef: notef(cmd)}
	return s, s.Prepare(cmd.Context())
}

func (o configureOptions) rehearse(cmd *cobra.Command) (err error) {
	slot := &installed.Slot{Dir: o.releaseDir}
	if o.releaseDir == "" {
		slot, err = releaseInUse("/")
	} else {
		slot.Release, err = releaseinfo.Read(o.releaseDir)
	}
	if err != nil {
		return err
	}
	s, err := o.prepare(cmd, slot)
	if err != nil {
		return err
	}
	changes, err := s.Changes()
	if err == nil {
		printChanges(cmd, changes)
	}
	return err
}

func (o configureOptions) configure(cmd *cobra.Command) error {
	if err := needRunningMachine(); err != nil {
		return err
	}
	started, err := releaseInUse("/")
	if err != nil {
		return err
	}
	unlock := func() {}
	if !o.lockHeld {
		held, err := host.NodeLock.Wait(cmd.Context(), notef(cmd))
		if err != nil {
			return err
		}
		unlock = sync.OnceFunc(func() { held.Close() })
		defer unlock()
		if err := settle(); err != nil {
			return err
		}
	}
	slot, err := releaseInUse("/")
	if err != nil {
		return err
	}
	if slot.ID != started.ID {
		// This program would write the files of the release that it came with.
		return fmt.Errorf("%s was installed meanwhile; run this again", slot.Release.Tag)
	}
	s, err := o.prepare(cmd, slot)
	if err != nil && o.envFile != component.KubeEnvFile {
		// The node itself is as it was.
		return err
	}
	outcome := record.Outcome{Phase: record.Finished}
	if err == nil {
		outcome.Message, err = o.apply(cmd, s, unlock)
	}
	if err != nil {
		outcome = record.Outcome{Phase: record.Failed, Message: err.Error()}
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), outcome.Message)
	}
	return errors.Join(err, outcome.Publish(slot.Release.Version))
}

func (o configureOptions) apply(cmd *cobra.Command, s *setup.Setup, unlock func()) (string, error) {
	if err := (record.Outcome{Phase: record.Running}).Publish(s.Slot.Release.Version); err != nil {
		return "", err
	}
	if err := s.Apply(cmd.Context()); err != nil {
		return "", err
	}
	unlock()
	return s.Finish(cmd.Context())
}

// settle finishes an install that was killed.
func settle() error {
	machine, err := installed.Open("/")
	if err != nil {
		return err
	}
	defer machine.Close()
	return machine.Settle()
}

// networkCommand is for payload.NetworkUnit: in kubeadm mode, set-up ends before the node is registered.
func networkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "network",
		Short:   "Wait for kubeadm to register the node, then set up its bridge and add-ons",
		Example: "  systemctl restart " + installtree.NetworkUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			node, err := record.Read()
			for err == nil && !host.Exists(component.KubeletKubeconfig) {
				err = host.Sleep(ctx, time.Second)
			}
			if err == nil {
				_, err = setup.Connect(ctx, node, upgrade.DefaultTimeout, notef(cmd))
			}
			if err == nil {
				err = setup.ApplyAddons(ctx, upgrade.DefaultTimeout)
			}
			if errors.Is(ctx.Err(), context.Canceled) {
				return nil
			}
			return err
		},
	}
}
