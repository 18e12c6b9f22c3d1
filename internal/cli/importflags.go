package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/importflags"
)

func newImportFlagsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import-flags FILE...",
		Short: "Turn old units, environment files and pod manifests into the spec's args",
		Long: `Read the flags in old systemd units, environment files and pod manifests, and
print today's "args" for hyperpack.yaml. A comment says of each flag whether it
was kept, replaced or dropped, and why. Give a unit together with its
environment files: no file that it names is opened, and nothing is run.`,
		Example: "  hyperpack import-flags kubelet.service /etc/default/kubelet >>hyperpack.yaml\n" +
			"  hyperpack import-flags --release dist /etc/kubernetes/manifests/*",
		Args: cobra.MinimumNArgs(1),
	}
	name := cmd.Flags().String("component", "", "the server `NAME` that the files are for, where they do not say")
	dist := cmd.Flags().String("release", "", "also check each flag against the binary of the release in `DIR`")
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		options, err := importOptions(*name, *dist)
		if err != nil {
			return err
		}
		var inputs []importflags.Input
		for _, file := range files {
			data, err := kubeenv.ReadFile(file)
			if err != nil {
				return err
			}
			inputs = append(inputs, importflags.Input{Name: file, Data: data})
		}
		result, err := importflags.Import(inputs, options)
		if err != nil {
			return err
		}
		printWarnings(cmd, result.Warnings)
		if *asJSON {
			return cliutil.PrintJSON(cmd, result)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), result.YAML())
		return err
	}
	return cmd
}

func importOptions(name, dist string) (options importflags.Options, err error) {
	if name != "" {
		c, err := component.Find(name)
		if err != nil {
			return options, cliutil.WrongUsage(err)
		}
		if c.Server == nil {
			return options, cliutil.WrongUsage(fmt.Errorf("%s is not a server, and has no args in a spec", c.Name))
		}
		options.Component = c.Name
	}
	if dist == "" {
		return options, nil
	}
	release, err := releaseinfo.Read(dist)
	if err != nil {
		return options, err
	}
	if options.Record, err = readFlagRecord(dist, release); err == nil && options.Record == nil {
		err = fmt.Errorf("%s has no %s to check against; build it with the target bin, or leave out --release", dist, flagcheck.FileName)
	}
	return options, err
}
