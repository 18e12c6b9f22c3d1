package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/release"
)

func newLockCommand() *cobra.Command {
	var inputs release.Inputs
	cmd := &cobra.Command{
		Use:   "lock",
		Short: "Pin Debian packages, outside images and Go modules",
		Long: `Pin the spec's Debian packages, outside images, Go toolchain, modules and patches
in hyperpack.lock, beside the spec. Pins that still fit the spec stay, unless you
pass --update. Run it after you edit a patch or a module's folder.`,
		Example: "  hyperpack lock\n  hyperpack lock --update    # take Debian's security updates",
		Args:    cobra.NoArgs,
	}
	inputFlags(cmd, &inputs)
	update := cmd.Flags().Bool("update", false, "move every pin to the newest version that fits")
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		changes, err := withProgress(cmd, func(reporter release.Reporter) ([]release.Change, error) {
			if err := completeInputs(&inputs, reporter); err != nil {
				return nil, err
			}
			return release.Lock(cmd.Context(), inputs, *update)
		})
		if err != nil {
			return err
		} else if *asJSON {
			return cliutil.PrintJSON(cmd, changes)
		}
		return printChanges(cmd.OutOrStdout(), changes)
	}
	return cmd
}

// manyPins is the number of new pins of one kind from which they are counted instead of listed.
const manyPins = 20

func printChanges(w io.Writer, changes []release.Change) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	added := map[string]int{}
	for _, change := range changes {
		if change.Old == "" {
			added[change.Kind]++
		}
	}
	maps.DeleteFunc(added, func(_ string, count int) bool { return count < manyPins })
	for _, change := range changes {
		if change.Old != "" || added[change.Kind] == 0 {
			fmt.Fprintf(table, "%s\t%s\t%s -> %s\n", change.Kind, change.Name, cmp.Or(change.Old, "none"), cmp.Or(change.New, "none"))
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(added)) {
		fmt.Fprintf(table, "%s\t%d new pins\t(--json lists them)\n", kind, added[kind])
	}
	if len(changes) == 0 {
		fmt.Fprintln(table, "The lock is up to date.")
	}
	return table.Flush()
}
