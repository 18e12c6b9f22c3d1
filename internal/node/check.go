package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/check"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/record"
	"hyperpack/internal/node/setup"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Look for what would keep this machine from being a node",
		Long:    "Changes nothing. Each finding comes with its remedy, and the exit status is 1 if any is a failure.",
		Example: "  hyperkube node check",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := needRoot(); err != nil {
			return err
		}
		machine := check.Machine{Files: os.DirFS("/"), Run: host.Run, Now: time.Now()}
		machine.Runtime, _ = record.Runtime()
		var err error
		if machine.Slot, err = releaseInUse("/"); err == nil {
			machine.Plan, machine.PlanErr = currentPlan(cmd, machine.Slot)
		} else if !errors.Is(err, installed.ErrEmpty) {
			return err
		}
		return report(cmd, machine.All(cmd.Context()), *asJSON)
	}
	return cmd
}

// currentPlan returns nothing on a machine without a kube-env.
func currentPlan(cmd *cobra.Command, slot *installed.Slot) (*render.Plan, error) {
	env, err := kubeenv.Read(component.KubeEnvFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	facts, err := setup.Facts(cmd.Context(), env)
	if err != nil {
		return nil, err
	}
	return setup.Plan(slot.Release, slot.Dir, env, facts)
}

func report(cmd *cobra.Command, findings []check.Finding, asJSON bool) error {
	if asJSON {
		if err := cliutil.PrintJSON(cmd, findings); err != nil {
			return err
		}
	}
	failures := 0
	for _, finding := range findings {
		if finding.Level == check.Fail {
			failures++
		}
		if asJSON {
			continue
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%-4s  %-14s  %s\n", finding.Level, finding.Check, finding.Detail)
		if finding.Remedy != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%22sRemedy: %s\n", "", finding.Remedy)
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d checks failed", failures, len(findings))
	}
	return nil
}
