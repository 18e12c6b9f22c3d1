package cli

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/release"
)

// memoryTarget is a soft limit. The heap is mostly buffers without pointers, so collecting it often
// costs next to nothing.
const memoryTarget = 80 << 20

func newBuildCommand() *cobra.Command {
	var options release.Options
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Compile hyperkube and write a release folder",
		Long: `Compile hyperkube and write a release folder. With no spec, it is the default
release. The first compile takes minutes; after that only what changed is redone.

Targets:  bin, images (or image/NAME), oci, tarballs (or tarball/server, /node,
          /client), config, bundle, sbom; all of those together: default
On request only:  kind, rootfs, sysext, deb, rpm, salt, sysv
With the runtime or a product, or on request: installer
With charts: charts`,
		Example: `  hyperpack build
  hyperpack build --only image/kube-proxy
  hyperpack build --only default,deb --prebuilt old-dist/bin`,
		Args: cobra.NoArgs,
	}
	inputFlags(cmd, &options.Inputs)
	flags := cmd.Flags()
	flags.StringVarP(&options.OutDir, "output", "o", "dist", "write the release to `DIR`")
	flags.StringSliceVar(&options.Only, "only", nil, "build just these `TARGETS`")
	flags.StringSliceVar(&options.Platforms, "platform", nil, "build just these of the spec's `PLATFORMS`")
	flags.StringArrayVar(&options.Prebuilt, "prebuilt", nil, "take the programs from a release's bin `DIR`; may be repeated")
	flags.StringVar(&options.SignKey, "sign-key", "", "sign SHA256SUMS, the provenance and the product's file with the ECDSA key in `FILE`")
	_, _ = cmd.MarkFlagDirname("output"), cmd.MarkFlagDirname("prebuilt")
	_ = cmd.RegisterFlagCompletionFunc("only", completeTargets)
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := cliutil.RefuseEmpty(cmd, "sign-key"); err != nil {
			return err
		}
		if options.Epoch, err = sourceDateEpoch(); err != nil {
			return err
		}
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(memoryTarget)
		}
		summary, err := withProgress(cmd, func(reporter release.Reporter) (*release.Summary, error) {
			if err := completeInputs(&options.Inputs, reporter); err != nil {
				return nil, err
			}
			return release.Build(cmd.Context(), options)
		})
		if err != nil {
			return err
		} else if *asJSON {
			return cliutil.PrintJSON(cmd, summary)
		}
		return printSummary(cmd.OutOrStdout(), summary)
	}
	return cmd
}

func completeTargets(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := release.TargetNames()
	for i, name := range names {
		names[i] = typed[:strings.LastIndexByte(typed, ',')+1] + name
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func sourceDateEpoch() (time.Time, error) {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		return time.Time{}, nil
	}
	// rpm keeps its times in 32 bits.
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q, which is not a number of seconds since 1970; correct it or unset it", text)
	}
	return time.Unix(int64(seconds), 0), nil
}

func printSummary(w io.Writer, summary *release.Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TARGET\tSIZE\tSTATE\tFILES")
	for _, target := range summary.Targets {
		state, files := "kept", target.Largest
		if target.Written {
			state = "new"
		}
		if dir, _, _ := strings.Cut(files, "/blobs/"); dir != files {
			files = dir + "/"
		} else if len(target.Files) > 1 {
			files += fmt.Sprintf(" +%d", len(target.Files)-1)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", target.Name, humanize.Bytes(uint64(target.Size)), state, files)
	}
	if len(summary.Removed) > 0 {
		fmt.Fprintf(table, "Removed %s of the previous release.\n", english.Plural(len(summary.Removed), "stale file", ""))
	}
	fmt.Fprintf(table, "Release %s, image tag %s, is in %s\n", summary.Version, summary.Tag, summary.Dir)
	return table.Flush()
}
