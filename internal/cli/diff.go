package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/tools/diff"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what changed between two releases",
		Long: `Show what changed between two release folders: versions, patches, programs,
charts, images, Debian packages, Go modules, the components' flags and feature gates,
units, manifests, add-ons and sizes. The values of Secrets are hidden.
With --db it also says which advisories the new release closes.`,
		Example: "  hyperpack diff dist-v1.36.3 dist\n  hyperpack diff old new --json | jq .packages",
	}
	takesReleases(cmd, 2)
	asJSON := cliutil.JSONFlag(cmd)
	audits := addAuditFlags(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cliutil.RefuseEmpty(cmd, "db", "statements"); err != nil {
			return err
		}
		report, err := diff.Compare(args[0], args[1])
		if err != nil {
			return err
		}
		if audits.db != "" || audits.statements != "" {
			options, err := audits.open(cmd)
			if err == nil {
				err = report.CompareAdvisories(cmd.Context(), options, args[0], args[1])
			}
			if err != nil {
				return err
			}
		}
		if *asJSON {
			return cliutil.PrintJSON(cmd, report)
		}
		return printDiff(cmd.OutOrStdout(), report)
	}
	return cmd
}

var longDigest = regexp.MustCompile(`sha256:([0-9a-f]{12})[0-9a-f]{52}`)

func printDiff(w io.Writer, report *diff.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "From %s to %s\n", report.Old, report.New)
	printSection(table, "Versions", report.Versions)
	printAdvisories(table, report.Advisories)
	printSection(table, "Patches", report.Patches)
	printSection(table, "Modules off Kubernetes' pins", report.MovedModules)
	printSection(table, "Programs", report.Programs)
	printSection(table, "Bundled runtime", report.Runtime)
	printSection(table, "Charts", report.Charts)
	printSection(table, "Images", report.Images)
	printSection(table, "Debian packages", report.Packages)
	printSection(table, "Go modules", report.Modules)
	printSection(table, "Flags", report.Flags)
	printSection(table, "Feature gates", report.Gates)
	if len(report.Sizes) > 0 {
		fmt.Fprintln(table, "\nSizes")
	}
	for _, size := range report.Sizes {
		sign := "+"
		if size.New < size.Old {
			sign = "-"
		}
		fmt.Fprintf(table, "  %s\t%s -> %s\t%s%s\n", size.Name, humanize.Bytes(uint64(size.Old)), humanize.Bytes(uint64(size.New)),
			sign, humanize.Bytes(uint64(max(size.New-size.Old, size.Old-size.New))))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var rest strings.Builder
	if len(report.Files) > 0 {
		rest.WriteString("\nUnits and manifests\n")
	}
	for _, file := range report.Files {
		rest.WriteString(file.Patch)
	}
	if report.Same() {
		rest.WriteString("No differences.\n")
	}
	for _, skipped := range report.NotCompared {
		fmt.Fprintf(&rest, "Not compared: %s.\n", skipped)
	}
	_, err := io.WriteString(w, rest.String())
	return err
}

func printAdvisories(w io.Writer, a *diff.Advisories) {
	if a == nil {
		return
	}
	fmt.Fprintf(w, "\nAdvisories, by the database of %s: %d closed, %d opened, %d still open\n",
		a.Database.Date(), len(a.Closed), len(a.Opened), a.StillOpen)
	for _, c := range a.Closed {
		fmt.Fprintf(w, "  - %s (%s)\n", title(c.ID, c.Aliases, c.Summary), cmp.Or(string(c.New), "no affected version is linked"))
	}
	for _, c := range a.Opened {
		fmt.Fprintf(w, "  + %s\n", title(c.ID, c.Aliases, c.Summary))
	}
}

func printSection(w io.Writer, title string, changes []diff.Change) {
	if len(changes) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
	}
	for _, change := range changes {
		mark, values := "~", change.Old+" -> "+change.New
		if change.Old == "" {
			mark, values = "+", change.New
		} else if change.New == "" {
			mark, values = "-", change.Old
		}
		if len(change.In) > 0 {
			values += "\t" + strings.ReplaceAll(strings.Join(change.In, ", "), "kube-", "")
		}
		fmt.Fprintf(w, "  %s %s\t%s\n", mark, change.Name, longDigest.ReplaceAllString(values, "$1"))
	}
}
