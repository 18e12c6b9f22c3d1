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
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/release/trust"
)

// SourceFlags say how a bundle is authenticated.
type SourceFlags struct {
	sha256   string
	keyFiles []string
}

// Add gives a command the flags.
func (f *SourceFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.sha256, "sha256", "", "the bundle's SHA-256 in `HEX`; a URL needs this or a key")
	cmd.Flags().StringArrayVar(&f.keyFiles, "key", nil,
		"from now on, take only releases signed by the public key in `FILE`; repeat it for a spare key")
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
		if source.Policy, source.Mandatory, err = ownPolicy(m); err != nil {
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

// ownPolicy falls back on the keys that the installed release names. Whatever installed it may not have stored them.
func ownPolicy(m *machine.Machine) (policy trust.Policy, mandatory bool, err error) {
	if policy, err = trust.Read(m); err != nil {
		return policy, false, err
	}
	// A machine whose release is missing or damaged must still take one.
	if slot, _ := installed.InUse(m); slot != nil && len(slot.Release.Trust) > 0 {
		if mandatory = true; len(policy.Keys) == 0 {
			policy.Keys, err = trust.NamedBy(slot.Release)
		}
	}
	return policy, mandatory, err
}

// OpenBundle fetches, verifies and authenticates a bundle.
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
	return source.Open(cmd.Context(), scratch)
}
