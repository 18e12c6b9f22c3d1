package cmdutil

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/release/trust"
)

// SourceFlags say how a bundle is authenticated.
type SourceFlags struct {
	sha256    string
	keyFiles  []string
	trustFile string
}

// Add gives a command the flags.
func (f *SourceFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.sha256, "sha256", "", "the file's SHA-256 in `HEX`; a URL needs this or a key")
	cmd.Flags().StringArrayVar(&f.keyFiles, "key", nil,
		"from now on, take only releases signed by the public key in `FILE`; repeat it for a spare key")
}

// AddTrust gives a command the flag by which one node vouches for a file to another.
func (f *SourceFlags) AddTrust(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.trustFile, "trust", "", "take the keys in `FILE`, the trust.json of an export, in place of this node's")
	cmd.MarkFlagsMutuallyExclusive("trust", "key")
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
	switch own, mandatory, err := OwnPolicy(m); {
	case cmd.Flags().Changed("trust"):
		file, err := filepath.Abs(f.trustFile)
		if err == nil {
			source.Policy, err = trust.ReadFile(host.Machine("/", Notef(cmd)), file)
		}
		if err != nil {
			return nil, fmt.Errorf("--trust: %w", err)
		}
		source.Remembered, source.Vouched = false, true
	case !source.Remembered:
		source.Releases = own.Releases
	case err != nil:
		return nil, err
	default:
		source.Policy, source.Mandatory = own, mandatory
	}
	if len(locations) > 1 && cmd.Flags().Changed("sha256") {
		return nil, cliutil.WrongUsage(errors.New("--sha256 is the digest of one file; for several, use --key"))
	}
	if err := cliutil.RefuseEmpty(cmd, "sha256"); err != nil {
		return nil, err
	}
	for _, source.Location = range locations {
		if err := source.Check(); err != nil {
			return nil, cliutil.WrongUsage(err)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// OwnPolicy returns which files the machine takes. It falls back on the keys that the installed release names.
// Whatever installed it may not have stored them.
func OwnPolicy(m *machine.Machine) (policy trust.Policy, mandatory bool, err error) {
	if policy, err = installed.Policy(m); err != nil {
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

// OpenFiles fetches and verifies bundles and deltas, for Chain. Call closeAll even after an error.
func OpenFiles(cmd *cobra.Command, m *machine.Machine, sources []bundle.Source) (files []bundle.Opened, closeAll func(), err error) {
	closeAll = func() {
		for _, file := range files {
			file.File.Close()
		}
	}
	var scratch string
	if slices.ContainsFunc(sources, bundle.Source.IsURL) {
		// /tmp is often in memory.
		if scratch, err = os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "hyperkube-"); err != nil {
			return nil, closeAll, err
		}
		defer os.RemoveAll(scratch)
	}
	files, err = bundle.OpenAll(cmd.Context(), sources, scratch)
	isDelta := func(file bundle.Opened) bool { return file.Bundle == nil && delta.Is(file.File) }
	if slot, _ := installed.InUse(m); err != nil && slot != nil && slices.ContainsFunc(files, isDelta) {
		// What a refused file says of itself cannot be trusted.
		err = fmt.Errorf("%w\nNothing was changed. This node needs a delta from %s, or a whole release", err, slot.BuildName())
	}
	return files, closeAll, err
}

// Chain returns the authenticated steps by which the files take a machine on from its release.
func Chain(ctx context.Context, m *machine.Machine, files []bundle.Opened) ([]bundle.Step, error) {
	store, err := installed.Open(m.Root)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return bundle.Chain(ctx, files, runtime.GOARCH, store.Releases())
}
