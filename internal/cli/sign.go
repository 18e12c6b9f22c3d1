package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/outdir"
	"hyperpack/release"
)

func newSignCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sign FILE",
		Short: "Put a signature inside a product's file or a delta",
		Long: `Put a signature inside a product's self-installing file or a delta, in place of any
that it has. It needs only the file and the key, so the key can stay off the build
machine. The result is the same as that of --sign-key.`,
		Example: "  hyperpack sign dist/acme-shop-2.1.0-linux-amd64.run --key key.pem",
		Args:    cobra.ExactArgs(1),
	}
	keyFile := cmd.Flags().String("key", "", "sign with the ECDSA private key in `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keyFile == "" {
			return cliutil.WrongUsage(errors.New("--key is missing"))
		}
		key, err := checksums.ReadPrivateKey(*keyFile)
		if err != nil {
			return fmt.Errorf("--key: %w", err)
		}
		file, err := filepath.EvalSymlinks(args[0])
		if err != nil {
			return err
		}
		held, err := outdir.Hold(cmd.Context(), file, notef(cmd))
		if err != nil {
			return err
		}
		defer held.Close()
		dir, name := filepath.Split(file)
		if index, _ := releaseinfo.Read(dir); index != nil && slices.ContainsFunc(index.Files, func(f releaseinfo.File) bool { return f.Path == name }) {
			return fmt.Errorf("%s lists %s, and would no longer match it; sign the product's file, or a copy of this one", checksums.FileName, name)
		}
		if err := release.SignFile(file, key); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is signed by the key %s.\n", args[0], checksums.KeyName(&key.PublicKey))
		return nil
	}
	return cmd
}
