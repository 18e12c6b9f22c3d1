package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/lib/progress"
	format "hyperpack/internal/model/delta"
	"hyperpack/internal/pack/outdir"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/delta"
)

func newDeltaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delta OLD NEW -o FILE",
		Short: "Make a small file that takes a node from one release to another",
		Long: `Make a delta: one file from which a node that has the release OLD rebuilds NEW, byte
for byte. "hyperkube node install" and "hyperkube node rollout" take it like a bundle.
It needs only the two release folders, and is applied once before it is written.`,
		Example: "  hyperpack delta dist-2.1.0 dist -o acme-shop-2.1.0-to-2.2.0.delta --sign-key key.pem",
	}
	takesReleases(cmd, 2)
	var options delta.Options
	flags := cmd.Flags()
	flags.StringVarP(&options.Out, "output", "o", "", "write the delta to `FILE`")
	platform := flags.String("platform", "", "the nodes' `PLATFORM`, such as linux/amd64, if the releases have several")
	keyFile := flags.String("sign-key", "", "sign the delta with the ECDSA key in `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Out == "" {
			return cliutil.WrongUsage(errors.New("-o is missing; name the file to write"))
		}
		if err := cliutil.RefuseEmpty(cmd, "sign-key", "platform"); err != nil {
			return err
		}
		if *keyFile != "" {
			if options.Key, err = checksums.ReadPrivateKey(*keyFile); err != nil {
				return fmt.Errorf("--sign-key: %w", err)
			}
		}
		if *platform != "" {
			if options.Arch, err = spec.ParsePlatform(*platform); err != nil {
				return cliutil.WrongUsage(err)
			}
		}
		debug.SetGCPercent(format.GCPercent)
		options.Old, options.New = args[0], args[1]
		report, err := withProgress(cmd, func(reporter progress.Reporter) (*delta.Report, error) {
			held, err := outdir.Hold(cmd.Context(), options.Out, reporter.Notef)
			if err != nil {
				return nil, err
			}
			defer held.Close()
			step := reporter.Start("Making the delta and applying it", 0)
			report, err := delta.Make(cmd.Context(), options)
			step.End(err)
			return report, err
		})
		if err != nil {
			return err
		}
		for _, note := range report.Notes {
			cmd.PrintErrln("note:", note)
		}
		return printDelta(cmd.OutOrStdout(), options, report)
	}
	return cmd
}

func printDelta(w io.Writer, options delta.Options, report *delta.Report) error {
	const most = 12
	size := func(n int64) string { return humanize.Bytes(uint64(n)) }
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SENT\tOF\tFOR")
	var others delta.FileReport
	rest := report.Size
	for i, file := range report.Files {
		if rest -= file.Sent; i < most {
			fmt.Fprintf(table, "%s\t%s\t%s\n", size(file.Sent), size(file.Size), file.Path)
		} else {
			others.Sent, others.Size = others.Sent+file.Sent, others.Size+file.Size
		}
	}
	if count := len(report.Files) - most; count > 0 {
		fmt.Fprintf(table, "%s\t%s\t%s\n", size(others.Sent), size(others.Size), english.Plural(count, "other file", ""))
	}
	fmt.Fprintf(table, "%s\t\trelease.json, and the lists of files and pieces\n", size(rest))
	signed := "It is not signed."
	if options.Key != nil {
		signed = "It is signed by the key " + checksums.KeyName(&options.Key.PublicKey) + "."
	}
	fmt.Fprintf(table, "%s takes linux/%s from %s to %s in %s, instead of %s. %s\n",
		options.Out, report.Arch, report.From, report.To, size(report.Size), size(report.Whole), signed)
	return table.Flush()
}
