package upgrade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

// installScript runs the folder's own hyperkube, since the machine may have none, or one that cannot read the release.
const installScript = `#!/bin/sh
set -e
dir=$(dirname -- "$0")
[ -x "$dir/hyperkube" ] || chmod +x "$dir/hyperkube"
exec "$dir/hyperkube" node install "$dir/%s" --sha256=%s%s "$@"
`

// ExportCommand returns `hyperkube node export`.
func ExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export DIR",
		Short: "Write this node's release to a folder that installs it on another machine",
		Long: "The new folder DIR gets the release, the keys that this node trusts, and the script `install`, which takes\n" +
			"the flags of `hyperkube node install`. No vendor has signed the folder: carry it as safely as a join token.\n" +
			"For a node that has joined already, use `hyperkube node rollout --current`.",
		Example: "  hyperkube node export /mnt/usb/release\n  sh /mnt/usb/release/install --env kube-env    # on the new machine",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if arguments[0] == "" {
				return cliutil.WrongUsage(errors.New("DIR is empty"))
			}
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			dir, m := filepath.Clean(arguments[0]), cmdutil.Live(cmd)
			if _, err := os.Lstat(dir); err == nil {
				return fmt.Errorf("%s exists; name a new folder", dir)
			}
			slot, err := installed.InUse(m)
			if err != nil {
				return err
			}
			// Only root may read it, since a release's files and charts may hold secrets.
			aside, err := os.MkdirTemp(filepath.Dir(dir), "."+filepath.Base(dir)+"-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(aside)
			if err := export(cmd.Context(), m, slot, cmdutil.MachineAt(cmd, aside)); err != nil {
				return err
			}
			if err := errors.Join(os.Rename(aside, dir), m.Kernel.Sync(filepath.Dir(dir))); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s has %s. Copy it to the other machine, and there run `sh %s/install --env kube-env`\n",
				dir, slot.Release.Name(), filepath.Base(dir))
			return nil
		},
	}
}

// export fills the folder that is out's root.
func export(ctx context.Context, m *machine.Machine, slot *installed.Slot, out *machine.Machine) error {
	policy, _, err := cmdutil.OwnPolicy(m)
	if err != nil {
		return err
	}
	store, err := installed.Open(m.Root)
	if err != nil {
		return err
	}
	defer store.Close()
	binary, err := os.Open(slot.Binary)
	if err != nil {
		return err
	}
	defer binary.Close()
	info, err := binary.Stat()
	space, spaceErr := out.Space("/")
	if err := errors.Join(err, spaceErr); err != nil {
		return err
	}
	// etcd may be on the same disk.
	if err := etcd.CheckRoom([]etcd.Need{{For: "the export", Dir: filepath.Dir(out.Root), Bytes: slot.Size() + info.Size(), Space: space}}); err != nil {
		return err
	}
	name, hash := "hyperkube-linux-"+slot.Platform().Arch+".tar.zst", sha256.New()
	if err := create(out.Path(name), 0o600, func(w io.Writer) error { return store.Export(ctx, slot, io.MultiWriter(w, hash)) }); err != nil {
		return err
	}
	digest, trustFlag := fmt.Sprintf("%x", hash.Sum(nil)), ""
	if len(policy.Keys) > 0 {
		trustFlag = ` --trust="$dir/trust.json"`
		if err := policy.Taking(digest).Write(out, "/trust.json"); err != nil {
			return err
		}
	}
	return errors.Join(
		create(out.Path("hyperkube"), 0o700, func(w io.Writer) error {
			_, err := io.Copy(w, binary)
			return err
		}),
		create(out.Path("install"), 0o700, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, installScript, name, digest, trustFlag)
			return err
		}))
}

func create(name string, mode os.FileMode, fill func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close())
}
