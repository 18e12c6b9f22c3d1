package cli

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/pack/cache"
)

func newCacheCommand() *cobra.Command {
	prune := &cobra.Command{
		Use:   "prune",
		Short: "Remove what recent builds have not used",
		Long: "Remove downloads, layers and programs that recent builds have not used.\n" +
			"Go's own caches are left alone; `go clean -cache` empties those.",
		Example: "  hyperpack cache prune\n  hyperpack cache prune --older-than 24h\n  hyperpack cache prune --all",
		Args:    cobra.NoArgs,
	}
	var dir string
	cacheDirFlag(prune, &dir)
	age := prune.Flags().Duration("older-than", 30*24*time.Hour, "remove what has been unused for this long")
	all := prune.Flags().Bool("all", false, "remove everything")
	prune.MarkFlagsMutuallyExclusive("older-than", "all")
	asJSON := cliutil.JSONFlag(prune)
	prune.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := cacheDir(dir)
		if err != nil {
			return err
		}
		if *all {
			*age = 0
		}
		pruned, err := cache.Prune(dir, time.Now().Add(-*age))
		if err != nil {
			return err
		} else if *asJSON {
			return cliutil.PrintJSON(cmd, pruned)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Removed %s (%s) from %s.\n",
			english.Plural(pruned.Files, "file", ""), humanize.Bytes(uint64(pruned.Bytes)), dir)
		return nil
	}
	cmd := &cobra.Command{Use: "cache", Short: "Look after the cache", Example: "  hyperpack cache prune"}
	cmd.AddCommand(prune)
	return cmd
}
