// Package mirrorproxy runs the proxy in front of registry mirrors.
package mirrorproxy

import (
	"errors"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/runtime/mirrorproxy"
)

// Command returns `hyperkube node mirror-proxy`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:    "mirror-proxy",
		Short:  "Pull from registry mirrors for containerd, with no pull secret",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv("LISTEN_FDS") != "1" {
				return errors.New("systemd starts this command, from hyperkube-mirror-proxy.socket")
			}
			handler, err := mirrorproxy.Handler(strings.Fields(os.Getenv(mirrorproxy.MirrorsVariable)), log.New(cmd.ErrOrStderr(), "", 0))
			if err != nil {
				return err
			}
			const firstPassedFile = 3
			listener, err := net.FileListener(os.NewFile(firstPassedFile, "systemd's socket"))
			if err != nil {
				return err
			}
			return mirrorproxy.Serve(cmd.Context(), listener, handler, time.Minute)
		},
	}
}
