package cmdutil

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/trust"
)

// SourceFlags say what vouches for a bundle.
type SourceFlags struct {
	sha256   string
	keyFiles []string
}

func (f *SourceFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.sha256, "sha256", "", "the bundle's SHA-256 in `HEX`; a URL needs this or a key")
	cmd.Flags().StringArrayVar(&f.keyFiles, "key", nil,
		"from now on, take only releases whose SHA256SUMS is signed by the public key in `FILE`; repeat it for a spare key")
}

// Sources refuses a location that could not be trusted whatever it held. Without --key, the machine's own keys hold.
func (f SourceFlags) Sources(cmd *cobra.Command, m *machine.Machine, locations ...string) (sources []bundle.Source, err error) {
	source := bundle.Source{SHA256: f.sha256, Remembered: !cmd.Flags().Changed("key")}
	source.Client.Notef = Notef(cmd)
	for _, file := range f.keyFiles {
		key, err := checksums.ReadPublicKey(file)
		if err != nil {
			return nil, fmt.Errorf("--key: %w", err)
		}
		source.Keys = append(source.Keys, key)
	}
	if source.Remembered {
		if source.Keys, err = trust.Read(m); err != nil {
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

func OpenBundle(cmd *cobra.Command, source bundle.Source) (opened bundle.Opened, err error) {
	var scratch string
	if source.IsURL() {
		// /tmp is often in memory.
		if scratch, err = os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "hyperkube-"); err != nil {
			return opened, err
		}
		defer os.RemoveAll(scratch)
		Notef(cmd)("downloading %s", source)
	}
	if opened.File, opened.Signed, err = source.Open(cmd.Context(), scratch); err != nil {
		return opened, err
	}
	if opened.Bundle, err = bundle.Verify(cmd.Context(), opened.File); err != nil {
		return opened, errors.Join(fmt.Errorf("%s: %w", source, err), opened.File.Close())
	}
	return opened, nil
}
