package cli

import (
	"cmp"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/pack/outdir"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/fix"
	"hyperpack/internal/tools/audit/openvex"
	"hyperpack/internal/tools/audit/vulndb"
	"hyperpack/release"
)

// auditFlags are those of every command that reads the vulnerability database.
type auditFlags struct {
	db, statements string
	maxAge         uint16
}

func addAuditFlags(cmd *cobra.Command, defaultDB string) *auditFlags {
	a, flags := &auditFlags{}, cmd.Flags()
	flags.StringVar(&a.db, "db", defaultDB, "read Go's vulnerability database at this `URL` or folder")
	flags.Uint16Var(&a.maxAge, "max-age", 30, "take a database for old after this many `DAYS`")
	flags.StringVar(&a.statements, "statements", "", "apply your own statements, from this YAML `FILE`")
	return a
}

func (a *auditFlags) open(cmd *cobra.Command) (options audit.Options, err error) {
	options = audit.Options{Now: time.Now(), MaxAge: time.Duration(a.maxAge) * 24 * time.Hour, ScratchDir: os.TempDir()}
	if a.statements != "" {
		if options.Statements, err = audit.ReadStatements(a.statements); err != nil {
			return options, fmt.Errorf("--statements: %w", err)
		}
	}
	options.DB, err = vulndb.Open(cmd.Context(), a.db, fetch.Client{})
	return options, err
}

// auditCommand is the command line of `hyperpack audit`.
type auditCommand struct {
	*auditFlags
	failOn, vex, signKey, author string
	fix                          bool
	inputs                       release.Inputs
	asJSON                       *bool
}

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit DIST",
		Short: "Say which of Go's advisories affect a release",
		Long: `Say which advisories of Go's vulnerability database affect each component, program
and image of a release: by the packages that a command imports, and the functions
that the linker kept. It compiles nothing. When in doubt it says affected.
With --fix it raises modules in the spec to close them, and locks.`,
		Example: `  hyperpack audit dist
  hyperpack audit dist --db vulndb/ --fail-on affected
  hyperpack audit dist --vex vex.json --sign-key key.pem
  hyperpack audit dist --fix && hyperpack build`,
	}
	takesReleases(cmd, 1)
	a := &auditCommand{auditFlags: addAuditFlags(cmd, vulndb.DefaultURL), asJSON: cliutil.JSONFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&a.failOn, "fail-on", "", "with `affected`, exit with status 1 if any advisory may affect the release")
	flags.StringVar(&a.vex, "vex", "", "write an OpenVEX document to `FILE`")
	flags.StringVar(&a.signKey, "sign-key", "", "sign that document with the ECDSA private key in `FILE`")
	flags.StringVar(&a.author, "author", "", "that document's author, by `NAME` (default: the product's name)")
	flags.BoolVar(&a.fix, "fix", false, "write into the spec the least raises that close advisories, and lock")
	inputFlags(cmd, &a.inputs)
	cmd.RunE = a.run
	return cmd
}

func (a *auditCommand) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case a.failOn != "" && !strings.EqualFold(a.failOn, string(audit.Affected)):
		return fmt.Errorf("--fail-on takes only %s", audit.Affected)
	case (given("sign-key") || given("author")) && a.vex == "":
		return errors.New("name the OpenVEX document's file with --vex")
	case given("file") && !a.fix:
		return errors.New("--file names the spec for --fix; an audit reads only the release")
	case a.inputs.Offline && strings.HasPrefix(a.db, "http"):
		return errors.New("with --offline, name a folder with --db")
	}
	return nil
}

func (a *auditCommand) run(cmd *cobra.Command, args []string) (err error) {
	if err := cliutil.RefuseEmpty(cmd, "db", "statements", "fail-on", "vex", "sign-key"); err != nil {
		return err
	}
	if err := a.check(cmd); err != nil {
		return cliutil.WrongUsage(err)
	}
	var key *ecdsa.PrivateKey
	if a.signKey != "" {
		if key, err = checksums.ReadPrivateKey(a.signKey); err != nil {
			return fmt.Errorf("--sign-key: %w", err)
		}
	}
	options, err := a.open(cmd)
	if err != nil {
		return err
	}
	var result struct {
		*audit.Report
		Fix *fix.Plan `json:"fix,omitempty"`
	}
	options.Dir = args[0]
	if result.Report, err = audit.Release(cmd.Context(), options); err != nil {
		return err
	}
	if a.vex != "" {
		document, err := openvex.New(result.Report, cmp.Or(a.author, result.Product, "The builder of hyperkube "+result.Version), options.Now)
		if err == nil {
			err = writeVEX(cmd, a.vex, document, key)
		}
		if err != nil {
			return fmt.Errorf("--vex: %w", err)
		}
		if len(document.Statements) == 0 {
			// The file is written all the same: a pipeline's next step needs it, and an older one must not stay.
			cmd.PrintErrf("warning: %s has no statements, since no advisory applies; Trivy reads it, "+
				"but OpenVEX's schema asks for one, so do not publish it\n", a.vex)
		}
	}
	if a.fix {
		if result.Fix, err = fixSpec(cmd, &a.inputs, result.Report, options.DB); err != nil {
			return fmt.Errorf("--fix: %w", err)
		}
	}
	if *a.asJSON {
		err = cliutil.PrintJSON(cmd, result)
	} else {
		err = printAudit(cmd.OutOrStdout(), result.Report, result.Fix)
	}
	return cmp.Or(err, a.verdict(cmd, result.Report))
}

func writeVEX(cmd *cobra.Command, file string, document *openvex.Document, key *ecdsa.PrivateKey) error {
	held, err := outdir.Hold(cmd.Context(), file, notef(cmd))
	if err != nil {
		return err
	}
	defer held.Close()
	return held.Replace(func(path string) error { return document.Write(path, key) }, openvex.AttestationSuffix, openvex.SignatureSuffix)
}

// verdict never lets an audit with gaps pass for a clean one.
func (a *auditCommand) verdict(cmd *cobra.Command, report *audit.Report) error {
	open, gaps := len(report.Open()), report.Gaps()
	for _, gap := range gaps {
		cmd.PrintErrln("warning:", gap)
	}
	switch {
	case open > 0 && a.failOn != "":
		return fmt.Errorf("%s may affect the release; close them with --fix, or with a patch or a statement", english.Plural(open, "advisory", ""))
	case open == 0 && len(gaps) > 0:
		return errors.New("the audit is not complete, so it cannot say that no advisory affects the release")
	}
	return nil
}
