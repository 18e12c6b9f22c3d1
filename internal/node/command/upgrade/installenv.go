package upgrade

import (
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
)

// checkEnvEarly refuses a faulty kube-env before anything is installed. A pipe can be read only once,
// which is left to configure.
func checkEnvEarly(file string) error {
	if info, err := os.Stat(file); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket|os.ModeCharDevice) != 0 {
		return nil
	}
	_, err := kubeenv.Read(file)
	return err
}

// FillImage is `node configure --root ROOT --env FILE`.
type FillImage func(cmd *cobra.Command, root, envFile string) error

// configureInstalled is `node configure --env` by the release that is now installed, which may not be this program's.
func configureInstalled(cmd *cobra.Command, root, envFile string, u *Upgrader, fillImage FillImage) error {
	if root != "/" {
		return fillImage(cmd, root, envFile)
	}
	const program = "/" + installtree.Binary
	args := append([]string{program, "node", "configure", "--env=" + envFile, "--timeout=" + u.Timeout.String()}, u.ValuesFlags...)
	err := syscall.Exec(program, args, os.Environ())
	return fmt.Errorf("the release is installed, but cannot be run to configure the node: %s: %w", program, err)
}
