package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/minor"
)

// stampedVersion is set by the Makefile.
var stampedVersion string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && stampedVersion == "" {
		return info.Main.Version
	}
	return stampedVersion
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print hyperpack's version", Example: "  hyperpack version --json", Args: cobra.NoArgs}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return cliutil.PrintJSON(cmd, struct {
				Version           string `json:"version"`
				Go                string `json:"go"`
				DefaultKubernetes string `json:"defaultKubernetes"`
			}{version(), runtime.Version(), minor.Default})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "hyperpack %s, %s, default Kubernetes %s\n", version(), runtime.Version(), minor.Default)
		return nil
	}
	return cmd
}
