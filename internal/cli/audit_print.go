package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/fix"
)

func printAudit(w io.Writer, report *audit.Report, plan *fix.Plan) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Release %s, by Go's vulnerability database of %s (%s).\n", report.Release, report.Database.Date(), report.Database.Source)
	if plan != nil {
		printPlan(table, plan)
		return table.Flush()
	}
	for _, advisory := range report.Open() {
		printAdvisory(table, report, advisory)
	}
	fmt.Fprintln(table, "\nNAME\tKIND\tARCH\tAFFECTED\tFIXED\tNOT AFFECTED\tJUDGED BY")
	for _, s := range report.Subjects {
		counts := map[audit.Status]int{}
		for _, status := range s.Statuses() {
			counts[status]++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n", s.Name, s.Kind, s.Arch,
			counts[audit.Affected]+counts[audit.UnderInvestigation], counts[audit.Fixed], counts[audit.NotAffected], s.Precision)
	}
	open, known := len(report.Open()), english.Plural(len(report.Advisories), "advisory", "")
	if len(report.Gaps()) > 0 {
		fmt.Fprintf(table, "\nThe audit is not complete. Of the %s that it found, %d may affect the release.\n", known, open)
	} else {
		fmt.Fprintf(table, "\nOf %s for the linked versions, %d may affect the release. --json gives the reason for each.\n", known, open)
	}
	for _, note := range report.Notes {
		fmt.Fprintln(table, note)
	}
	return table.Flush()
}

// title names an advisory with its CVEs. Its summary is other people's text, and so is kept to one line.
func title(id string, aliases []string, summary string) string {
	cves := slices.DeleteFunc(slices.Clone(aliases), func(alias string) bool { return !strings.HasPrefix(alias, "CVE-") })
	return strings.Join(strings.FieldsFunc(fmt.Sprint(id, " ", strings.Join(cves, " "), " ", summary), func(r rune) bool { return r <= ' ' }), " ")
}

func printAdvisory(w io.Writer, report *audit.Report, advisory audit.Advisory) {
	fmt.Fprintf(w, "\n%s\n", title(advisory.ID, advisory.Aliases, advisory.Summary))
	var lines []string
	names := map[audit.Kind][]string{}
	add := func(list []string, text string) []string {
		if slices.Contains(list, text) {
			return list
		}
		return append(list, text)
	}
	for _, s := range report.Subjects {
		for _, f := range s.Findings {
			if f.ID != advisory.ID || !f.Status.Open() {
				continue
			}
			names[s.Kind] = add(names[s.Kind], s.Name)
			if f.Stated {
				lines = add(lines, fmt.Sprintf("%s, you state: %s", f.Status, f.Reason))
			}
			if f.Version != "" {
				lines = add(lines, fmt.Sprintf("%s %s, fixed in %s", f.Module, f.Version, cmp.Or(f.FixedIn, "no version yet")))
			} else if f.Module != "" {
				lines = add(lines, f.Module+", at an unknown version")
			}
		}
	}
	for _, kind := range []audit.Kind{audit.Component, audit.Program, audit.Runtime, audit.Image} {
		if len(names[kind]) > 0 {
			lines = append(lines, fmt.Sprintf("%s: %s", kind, strings.Join(names[kind], ", ")))
		}
	}
	fmt.Fprintf(w, "  %s\n", strings.Join(lines, "\n  "))
}

func printPlan(w io.Writer, plan *fix.Plan) {
	if len(plan.Raises) == 0 {
		fmt.Fprintln(w, "\nThere is no module to raise.")
	} else {
		fmt.Fprintln(w, "\nRaised in the spec, for the next `hyperpack build`")
	}
	for _, r := range plan.Raises {
		fmt.Fprintf(w, "  %s\t%s -> %s\t%s\n", r.Module, r.From, r.To, strings.Join(r.Closes, ", "))
	}
	if len(plan.Left) > 0 {
		fmt.Fprintln(w, "\nLeft open")
	}
	for _, left := range plan.Left {
		fmt.Fprintf(w, "  %s\n    %s: %s\n", strings.Join(left.IDs, ", "), cmp.Or(left.Module, "no module"), left.Reason)
	}
}
