package cli

import "github.com/spf13/cobra"

// releaseCommands returns the commands that work on a finished release.
func releaseCommands() []*cobra.Command { return nil }
