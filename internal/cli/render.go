package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/tools/cloudinit"
)

// The values of render's --format.
const (
	formatFiles     = "files"
	formatCloudInit = "cloud-init"
)

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render DIST --env FILE (--root DIR | --format cloud-init --url URL)",
		Short: "Write one node's files, or its cloud-init user data",
		Long: `Write the units, static pods and settings of the node that a kube-env describes,
after checking every flag against the release's binary. No certificate or other
secret is written: those come from "hyperkube node configure" on the node.

With --format cloud-init, print user data that installs the release from --url
and configures the node. It holds the whole kube-env, with any join token.`,
		Example: "  hyperpack render dist --env worker.yaml --root out\n" +
			"  hyperpack render dist --env worker.yaml --format cloud-init \\\n      --url https://example.com/dist >user-data",
		Args: cobra.ExactArgs(1),
	}
	var options cloudinit.Options
	flags := cmd.Flags()
	envFile := flags.String("env", "", "the node's kube-env `FILE`")
	root := flags.String("root", "", "write the files under `DIR`")
	format := flags.String("format", formatFiles, "what to write: files or cloud-init")
	flags.StringVar(&options.URL, "url", "", "cloud-init: the `URL` of the release folder, or of its bundle")
	flags.BoolVar(&options.Multipart, "multipart", false, "cloud-init: wrap the user data in MIME")
	flags.IntVar(&options.MaxSize, "max-size", cloudinit.DefaultMaxSize, "cloud-init: the most `BYTES` of user data")
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkRenderFlags(cmd, *format); err != nil {
			return cliutil.WrongUsage(err)
		}
		release, err := releaseinfo.Read(args[0])
		if err != nil {
			return err
		}
		kubeEnv, err := kubeenv.ReadFile(*envFile)
		if err != nil {
			return err
		}
		plan, err := checkedPlan(args[0], release, *envFile, kubeEnv)
		if err != nil {
			return err
		}
		printWarnings(cmd, plan.Warnings)
		if *format == formatFiles {
			return writeNodeFiles(cmd, release, plan, *root, *asJSON)
		}
		data, warnings, err := cloudinit.UserData(release, kubeEnv, options)
		if err != nil {
			return err
		}
		printWarnings(cmd, warnings)
		_, err = cmd.OutOrStdout().Write(data)
		return err
	}
	return cmd
}

func checkRenderFlags(cmd *cobra.Command, format string) error {
	needed, refused := []string{"env", "root"}, []string{"url", "multipart", "max-size"}
	if format == formatCloudInit {
		needed, refused = []string{"env", "url"}, []string{"root", "json"}
	} else if format != formatFiles {
		return fmt.Errorf("unknown format %q; %s", format, suggest.Hint(format, []string{formatFiles, formatCloudInit}))
	}
	for _, name := range refused {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s does not go with --format %s", name, format)
		}
	}
	for _, name := range needed {
		if flag := cmd.Flag(name); flag.Value.String() == "" {
			return fmt.Errorf("--%s is missing", name)
		}
	}
	return nil
}

// checkedPlan plans a node for which nothing is known but its kube-env, and checks its flags.
func checkedPlan(dist string, release *releaseinfo.Release, name string, kubeEnv []byte) (*render.Plan, error) {
	env, err := release.KubeEnv.Parse(name, kubeEnv)
	if err != nil {
		return nil, err
	}
	record, err := readFlagRecord(dist, release)
	if err != nil {
		return nil, err
	}
	_, err = render.CheckEarly(release)
	releaseWarnings, recordErr := render.Check(release, record)
	if err := cmp.Or(err, recordErr); err != nil {
		return nil, fmt.Errorf("%s: %w", dist, err)
	}
	plan, err := render.Node(release, env, render.Host{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	envWarnings, err := plan.Check(record)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	plan.Warnings = slices.Concat(plan.Warnings, releaseWarnings, envWarnings)
	return plan, nil
}

// readFlagRecord returns the record of any of a release's platforms, or nil if none has one.
func readFlagRecord(dist string, release *releaseinfo.Release) (*flagcheck.Record, error) {
	for _, platform := range release.Platforms {
		record, err := flagcheck.ReadFile(filepath.Join(dist, releaseinfo.BinDir(platform.Arch), flagcheck.FileName))
		if !errors.Is(err, fs.ErrNotExist) {
			return record, err
		}
	}
	return nil, nil
}

func writeNodeFiles(cmd *cobra.Command, release *releaseinfo.Release, plan *render.Plan, root string, asJSON bool) error {
	files, removed, err := plan.Write(release, root)
	if err != nil {
		return err
	}
	if asJSON {
		return cliutil.PrintJSON(cmd, struct {
			Files    []string `json:"files"`
			Removed  []string `json:"removed,omitempty"`
			Units    []string `json:"units"`
			Warnings []string `json:"warnings,omitempty"`
		}{files, removed, plan.Units(), plan.Warnings})
	}
	for _, file := range removed {
		cmd.PrintErrln("removed", filepath.Join(root, file))
	}
	for _, file := range files {
		fmt.Fprintln(cmd.OutOrStdout(), filepath.Join(root, file))
	}
	return nil
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", warning)
	}
}
