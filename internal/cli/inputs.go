package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/tools/registry"
	"hyperpack/release"
)

// inputFlags adds the flags that say where a spec and its inputs come from.
func inputFlags(cmd *cobra.Command, inputs *release.Inputs) {
	flags := cmd.Flags()
	flags.StringVarP(&inputs.SpecFile, "file", "f", "", "the spec `FILE` (default: hyperpack.yaml, if there is one)")
	flags.StringVar(&inputs.Mirror, "mirror", "", "Debian mirror `URL` (default: $HYPERPACK_MIRROR, else apt's)")
	flags.BoolVar(&inputs.Offline, "offline", false, "use only what is in the caches")
	cacheDirFlag(cmd, &inputs.CacheDir)
	_ = cmd.MarkFlagFilename("file", "yaml", "yml")
	registries := registryFlags(cmd)
	flags.StringSliceVar(&registries.PlainHTTP, "plain-http", nil, "pull from these `HOSTS` without TLS (loopback needs no flag)")
	// There is no reporter until the command runs.
	registries.Notef = func(format string, args ...any) { inputs.Progress.Notef(format, args...) }
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cliutil.RefuseEmpty(cmd, "file"); err != nil {
			return err
		}
		client, err := registry.New(*registries)
		if err != nil {
			return err
		}
		inputs.Remote, inputs.Repositories = client.PullOptions(), client.RepositoryTransport()
		return nil
	}
}

func cacheDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "cache-dir", "", "keep downloads and layers in `DIR` (default: ~/.cache/hyperpack)")
	_ = cmd.MarkFlagDirname("cache-dir")
}

func cacheDir(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for the cache: %w; name one with --cache-dir", err)
	}
	return filepath.Join(dir, "hyperpack"), nil
}

// completeInputs adds what comes from the host.
func completeInputs(inputs *release.Inputs, reporter release.Reporter) (err error) {
	inputs.Mirror = cmp.Or(inputs.Mirror, os.Getenv("HYPERPACK_MIRROR"))
	inputs.Snapshot = debian.SnapshotArchive
	if snapshot, set := os.LookupEnv("HYPERPACK_SNAPSHOT"); set {
		inputs.Snapshot = snapshot
	}
	inputs.AptSources, inputs.Now, inputs.Environ, inputs.Progress = os.DirFS("/etc/apt"), time.Now(), os.Environ(), reporter
	inputs.CacheDir, err = cacheDir(inputs.CacheDir)
	return err
}
