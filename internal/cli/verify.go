package cli

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/tools/verify"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify DIST",
		Short: "Check that a release is whole and consistent",
		Long: `Check a release folder, with no network: its checksums and signature, and inside
every archive, image and package the digests, tags, architecture and binary.
It names each file that is wrong, and then exits with status 1.`,
		Example: "  hyperpack verify dist\n  hyperpack verify dist --key key.pub",
	}
	takesReleases(cmd, 1)
	keyFile := cmd.Flags().String("key", "", "require a signature by the ECDSA public key in `FILE`")
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := cliutil.RefuseEmpty(cmd, "key"); err != nil {
			return err
		}
		options := verify.Options{Dir: args[0], ScratchDir: os.TempDir()}
		if *keyFile != "" {
			if options.Key, err = checksums.ReadPublicKey(*keyFile); err != nil {
				return fmt.Errorf("--key: %w", err)
			}
		}
		report, err := withProgress(cmd, func(reporter progress.Reporter) (*verify.Report, error) {
			options.Progress = reporter
			return verify.Release(cmd.Context(), options)
		})
		if err != nil {
			return err
		}
		if *asJSON {
			err = cliutil.PrintJSON(cmd, report)
		} else {
			printVerified(cmd, report)
		}
		if wrong := report.WrongFiles(); len(wrong) > 0 {
			return fmt.Errorf("%s in %s %s wrong; fetch or build the release again",
				english.Plural(len(wrong), "file", ""), options.Dir, english.PluralWord(len(wrong), "is", "are"))
		}
		return err
	}
	return cmd
}

func printVerified(cmd *cobra.Command, report *verify.Report) {
	for _, note := range report.Notes {
		cmd.PrintErrln("note:", note)
	}
	for _, problem := range report.Problems {
		fmt.Fprintln(cmd.OutOrStdout(), problem)
	}
	if len(report.Problems) == 0 {
		signature := map[verify.Signature]string{
			verify.Valid: "and a valid signature", verify.Absent: "and no signature",
			verify.Unchecked: "and a signature that was not checked (pass --key)",
		}[report.Signature]
		fmt.Fprintf(cmd.OutOrStdout(), "Release %s is whole: %s, %s.\n", report.Tag, english.Plural(report.Files, "file", ""), signature)
	}
}
