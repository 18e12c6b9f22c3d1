package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// releaseCommands returns the commands that work on a finished release.
func releaseCommands() []*cobra.Command {
	return []*cobra.Command{newSignCommand(), newVerifyCommand(), newAuditCommand(), newDiffCommand(), newDeltaCommand(), newPushCommand()}
}

// takesReleases makes a command's arguments a number of release folders.
func takesReleases(cmd *cobra.Command, count int) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return fmt.Errorf("write it as `hyperpack %s`, with the folder of each release", cmd.Use)
		}
		return nil
	}
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
}
