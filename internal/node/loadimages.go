package node

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/images"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

func loadImagesCommand() *cobra.Command {
	var runtimeName string
	var options images.Options
	cmd := &cobra.Command{
		Use:   "load-images [ARCHIVE...]",
		Short: "Load the release's images, or these archives, into the container runtime",
		Long: "Waits for the runtime, imports what it lacks, pins each image and confirms that it is there.\n" +
			"An archive is a docker or OCI archive: plain, gzip or zstd.",
		Example: "  hyperkube node load-images\n  hyperkube node load-images --runtime docker kube-proxy.tar app.tar.zst",
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if options.Attempts < 1 || options.Wait <= 0 || options.Timeout < 0 {
			return cliutil.WrongUsage(errors.New("--attempts, --wait and --timeout must be above zero"))
		}
		m := live(cmd)
		target, err := chooseRuntime(m, runtimeName)
		if err != nil {
			return err
		}
		archives, err := archivesToLoad(m, paths)
		if err != nil {
			return err
		}
		if err := needRoot(cmd); err != nil {
			return err
		}
		loader, err := images.NewLoader(m, target)
		if err != nil {
			return err
		}
		loader.Options = options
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
	flags.DurationVar(&options.Wait, "wait", images.DefaultWait, "how long the runtime may take to answer")
	flags.DurationVar(&options.Timeout, "timeout", 0, "the deadline for one import (default: a minute, and a second more for each 2 MiB)")
	flags.IntVar(&options.Attempts, "attempts", images.DefaultAttempts, "how often to try each archive")
	flags.BoolVar(&options.NoRestart, "no-restart", false, "never restart a runtime that hangs")
	return cmd
}

func chooseRuntime(m *machine.Machine, name string) (cri.Runtime, error) {
	own, err := record.Runtime(m)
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
