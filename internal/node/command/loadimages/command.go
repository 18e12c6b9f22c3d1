// Package loadimages is `node load-images`.
package loadimages

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

// Command returns `hyperkube node load-images`.
func Command() *cobra.Command {
	var runtimeName string
	var unpin bool
	var options images.Options
	cmd := &cobra.Command{
		Use:   "load-images [ARCHIVE...]",
		Short: "Load the release's images, or these archives, into the container runtime",
		Long: "Waits for the runtime, imports what it lacks, pins each image and confirms that it is there.\n" +
			"An archive is a docker or OCI archive: plain, gzip or zstd.\n" +
			"With --unpin, the images of these archives or names are left to the kubelet's garbage collection again.",
		Example: "  hyperkube node load-images\n  hyperkube node load-images --runtime docker kube-proxy.tar app.tar.zst\n" +
			"  hyperkube node load-images --unpin app.tar example.com/old:1",
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if options.Attempts < 1 || options.Wait <= 0 || options.Timeout < 0 {
			return cliutil.WrongUsage(errors.New("--attempts, --wait and --timeout must be above zero"))
		}
		m := cmdutil.Live(cmd)
		target, err := chooseRuntime(m, runtimeName)
		if err != nil {
			return err
		}
		var archives []images.Archive
		var names []string
		if unpin {
			names, err = namesToUnpin(paths)
		} else {
			archives, err = archivesToLoad(m, paths)
		}
		if err != nil {
			return err
		}
		if err := cmdutil.NeedRoot(cmd); err != nil {
			return err
		}
		if target.IsBundled() && !m.Exists(cri.BundledUnitFile) {
			return cri.ErrNotStarted
		}
		loader, err := images.NewLoader(m, target)
		if err != nil {
			return err
		}
		loader.Options = options
		if unpin {
			return unpinImages(cmd, loader, names, *asJSON)
		}
		results, err := loader.Load(cmd.Context(), archives)
		if err != nil {
			return err
		}
		if *asJSON {
			return cliutil.PrintJSON(cmd, results)
		}
		for _, result := range results {
			what := "already there"
			if result.Imported {
				what = "imported"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", result.Archive, what)
		}
		return nil
	}
	flags := cmd.Flags()
	flags.StringVar(&runtimeName, "runtime", "", "`NAME`: containerd, docker or crio (default: the node's)")
	flags.DurationVar(&options.Wait, "wait", images.DefaultWait, "how long the runtime may be silent and idle")
	flags.DurationVar(&options.Timeout, "timeout", 0, "the deadline for one import (default: none while it makes progress)")
	flags.IntVar(&options.Attempts, "attempts", images.DefaultAttempts, "how often to try each archive")
	flags.BoolVar(&options.NoRestart, "no-restart", false, "never restart a runtime that hangs")
	flags.BoolVar(&unpin, "unpin", false, "unpin the images of these archives or names, and load nothing")
	return cmd
}

func chooseRuntime(m *machine.Machine, name string) (cri.Runtime, error) {
	own, err := cri.Chosen(m)
	if name == "" {
		return own, err
	}
	named, err := cri.Named(name)
	if err != nil {
		return named, cliutil.WrongUsage(err)
	}
	if named.Name == own.Name {
		// The node's may listen on another socket.
		return own, nil
	}
	return named, nil
}

func archivesToLoad(m *machine.Machine, paths []string) (archives []images.Archive, err error) {
	if len(paths) == 0 {
		slot, err := installed.InUse(m)
		if err != nil {
			return nil, err
		}
		return images.OfRelease(slot.Platform(), slot.Dir, slot.Binary), nil
	}
	for _, path := range paths {
		archive, err := images.FromFile(path, runtime.GOARCH)
		if err != nil {
			return nil, err
		}
		archives = append(archives, archive)
	}
	return archives, nil
}

// namesToUnpin takes each argument for an archive if there is such a file, and else for an image's name.
func namesToUnpin(arguments []string) (names []string, err error) {
	if len(arguments) == 0 {
		return nil, cliutil.WrongUsage(errors.New("--unpin needs an archive or an image's name"))
	}
	for _, argument := range arguments {
		if _, err := os.Stat(argument); err != nil {
			if images.CheckName(argument) != nil || archiveName.MatchString(argument) {
				return nil, fmt.Errorf("%w; name an archive or an image", err)
			}
			names = append(names, argument)
			continue
		}
		archive, err := images.FromFile(argument, runtime.GOARCH)
		if err != nil {
			return nil, err
		}
		for _, image := range archive.Images {
			names = append(names, image.Tags...)
		}
	}
	return names, nil
}

// archiveName matches a mistyped file that would otherwise pass for an image.
var archiveName = regexp.MustCompile(`\.(tar|tgz|gz|zst)$`)

func unpinImages(cmd *cobra.Command, loader *images.Loader, names []string, asJSON bool) error {
	results, err := loader.Unpin(cmd.Context(), names)
	if err != nil {
		return err
	}
	if asJSON {
		return cliutil.PrintJSON(cmd, results)
	}
	for _, result := range results {
		what := "was not pinned"
		if result.Unpinned {
			what = "unpinned"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", result.Name, what)
	}
	return nil
}
