package node

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/bundle"
)

// sourceFlags say what vouches for a bundle.
type sourceFlags struct{ sha256, keyFile string }

func (f *sourceFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.sha256, "sha256", "", "the bundle's SHA-256 in `HEX`; a URL needs this or --key")
	cmd.Flags().StringVar(&f.keyFile, "key", "", "require the SHA256SUMS beside the bundle to be signed by the public key in `FILE`")
}

// sources refuses a location that could not be trusted whatever it held.
func (f sourceFlags) sources(cmd *cobra.Command, locations ...string) (sources []bundle.Source, err error) {
	source := bundle.Source{SHA256: f.sha256}
	source.Client.Notef = notef(cmd)
	if cmd.Flags().Changed("key") {
		if source.Key, err = checksums.ReadPublicKey(f.keyFile); err != nil {
			return nil, err
		}
	}
	// An unset shell variable must not turn the check off.
	if cmd.Flags().Changed("sha256") && f.sha256 == "" {
		return nil, cliutil.WrongUsage(errors.New("--sha256 is empty"))
	}
	for _, source.Location = range locations {
		if err := source.Check(); err != nil {
			return nil, cliutil.WrongUsage(err)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func openBundle(cmd *cobra.Command, source bundle.Source) (*bundle.Bundle, *os.File, error) {
	var scratch string
	if source.IsURL() {
		// /tmp is often in memory.
		var err error
		if scratch, err = os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "hyperkube-"); err != nil {
			return nil, nil, err
		}
		defer os.RemoveAll(scratch)
		notef(cmd)("downloading %s", source)
	}
	file, err := source.Open(cmd.Context(), scratch)
	if err != nil {
		return nil, nil, err
	}
	verified, err := bundle.Verify(cmd.Context(), file)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", source, err), file.Close())
	}
	return verified, file, nil
}
