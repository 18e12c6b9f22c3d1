// Package ctr runs ctr on the node's containerd.
package ctr

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// Command returns `hyperkube node ctr`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:                "ctr [ARGUMENT...]",
		Short:              "Run containerd's client on the node's runtime, among Kubernetes' images and containers",
		Example:            "  hyperkube node ctr images list\n  hyperkube node ctr help",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if len(arguments) == 1 && (arguments[0] == "--help" || arguments[0] == "-h") {
				return cmd.Help()
			}
			program, defaults, err := ctrOf(cmdutil.Live(cmd))
			if err == nil {
				program, err = exec.LookPath(program)
			}
			if err != nil {
				return err
			}
			// Of two values Go takes the first, so the caller's win.
			return syscall.Exec(program, append([]string{"ctr"}, arguments...), append(os.Environ(), defaults...))
		},
	}
}

// ctrOf returns the client of the node's containerd, and the variables that point it there.
func ctrOf(m *machine.Machine) (program string, variables []string, err error) {
	runtime, err := cri.Chosen(m)
	switch {
	case err != nil:
		return "", nil, err
	case runtime.Name != cri.Containerd:
		return "", nil, fmt.Errorf("this node runs on %s, and ctr is for containerd; use `hyperkube crictl`", runtime.Name)
	case runtime.IsBundled() && !m.Exists(runtime.Ctr()):
		return "", nil, cri.ErrNotStarted
	}
	return runtime.Ctr(), []string{"CONTAINERD_ADDRESS=" + runtime.Endpoint.Socket(), "CONTAINERD_NAMESPACE=k8s.io"}, nil
}
