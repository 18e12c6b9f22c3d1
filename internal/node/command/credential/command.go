package credential

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Command is for installtree.CredentialUnit.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:     installtree.CredentialCommand,
		Short:   "Make the systemd credential " + installtree.KubeEnvCredential + " the node's kube-env",
		Example: "  systemctl start " + installtree.CredentialUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir := os.Getenv("CREDENTIALS_DIRECTORY")
			if dir == "" {
				return errors.New("no credentials were passed; systemd 254 or later does that, for " + installtree.CredentialUnit)
			}
			m := cmdutil.Live(cmd)
			err := Take(cmd.Context(), m, dir)
			if err == nil || m.Exists(component.KubeEnvFile) {
				return err
			}
			// No set-up follows, so `status` and the login message would say only that the node waits.
			slot, failure := installed.InUse(m)
			if failure == nil {
				failure = state.Outcome{Phase: state.Failed, Message: err.Error()}.Publish(m, slot.Release.VersionAndProduct())
			}
			return errors.Join(err, failure)
		},
	}
}
