package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/push"
	"hyperpack/internal/tools/registry"
)

func newPushCommand() *cobra.Command {
	var options push.Options
	cmd := &cobra.Command{
		Use:   "push DIST",
		Short: "Push a release's images and charts to a registry",
		Long: `Push the images in a release's oci/ folder to a registry, each as one index of
its platforms, and print their digests. The SBOMs and the provenance are attached
to them as OCI referrers. What the registry has is not sent again.
Each chart goes to charts/NAME:VERSION, as with "helm push".
Credentials are those of "docker login" or "podman login".`,
		Example: `  hyperpack push dist --registry registry.example.com/k8s
  hyperpack push dist --registry localhost:5000 --kubeadm-names`,
	}
	takesReleases(cmd, 1)
	flags := cmd.Flags()
	given := flags.String("registry", "", "push to `HOST/PATH` (default: the spec's registry, if it set one)")
	flags.BoolVar(&options.Force, "force", false, "move tags that name other images")
	flags.BoolVar(&options.KubeadmNames, "kubeadm-names", false, "also push the tags that kubeadm asks for, such as etcd's and pause's")
	flags.BoolVar(&options.NoReferrers, "no-referrers", false, "do not attach the SBOMs and the provenance")
	flags.StringVar(&options.VEX, "vex", "", "attach the OpenVEX document in `FILE`, as \"hyperpack audit\" wrote it")
	plain := flags.Bool("plain-http", false, "reach the registry without TLS (on loopback this needs no flag)")
	registries := registryFlags(cmd)
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := cliutil.RefuseEmpty(cmd, "vex"); err != nil {
			return err
		}
		options.Dir = args[0]
		if options.Release, err = releaseinfo.Read(options.Dir); err != nil {
			return err
		}
		if options.Registry, err = push.Destination(options.Release, *given); err != nil {
			return cliutil.WrongUsage(err)
		}
		if host, _, _ := strings.Cut(options.Registry, "/"); *plain {
			registries.PlainHTTP = []string{host}
		}
		result, err := withProgress(cmd, func(reporter progress.Reporter) (*push.Result, error) {
			options.Progress, registries.Notef = reporter, reporter.Notef
			if options.Client, err = registry.New(*registries); err != nil {
				return nil, err
			}
			return push.Push(cmd.Context(), options)
		})
		if err != nil {
			return err
		} else if *asJSON {
			return cliutil.PrintJSON(cmd, result)
		}
		return printPushed(cmd.OutOrStdout(), result)
	}
	return cmd
}

func printPushed(w io.Writer, result *push.Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, tag := range result.Tags {
		fmt.Fprintf(table, "%s\t%s@%s\n", tag.State, tag.Reference, tag.Digest)
	}
	fmt.Fprintf(table, "Uploaded %s (%s); %d mounted, %d there already.\n",
		english.Plural(result.Uploaded, "blob", ""), humanize.Bytes(uint64(result.UploadedBytes)), result.Mounted, result.Present)
	if count := len(result.Referrers); count > 0 {
		fmt.Fprintf(table, "Attached %s to the images.\n", english.Plural(count, "document", ""))
	}
	return table.Flush()
}
