package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"hyperpack/internal/pack/spec"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a commented hyperpack.yaml",
		Example: "  hyperpack init",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().StringP("file", "f", spec.FileName, "write the spec to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := os.OpenFile(*path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists already; edit it, or name another file with -f", *path)
		} else if err != nil {
			return err
		}
		_, err = file.WriteString(spec.Template)
		if err := errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(*path))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Edit it, then run `hyperpack build`.\n", *path)
		return nil
	}
	return cmd
}
