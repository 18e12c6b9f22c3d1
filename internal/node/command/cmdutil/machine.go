// Package cmdutil is what the verbs share: the machine, common flags, and questions to the user.
package cmdutil

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/host"
	"hyperpack/internal/node/machine"
)

// Notef returns the way to print progress, which goes to stderr.
func Notef(cmd *cobra.Command) machine.Notef {
	return func(format string, a ...any) { cmd.PrintErrln(fmt.Sprintf(format, a...)) }
}

// liveKey holds, in a test's context, the machine that stands in for the running one.
type liveKey struct{}

// Live returns the machine that this program runs on.
func Live(cmd *cobra.Command) *machine.Machine {
	if standIn, ok := cmd.Context().Value(liveKey{}).(*machine.Machine); ok {
		standIn.Notef = Notef(cmd)
		return standIn
	}
	return host.Machine("/", Notef(cmd))
}

// MachineAt returns the running machine for "/", and otherwise the image that is mounted there.
func MachineAt(cmd *cobra.Command, root string) *machine.Machine {
	if root == "/" {
		return Live(cmd)
	}
	return host.Machine(root, Notef(cmd))
}

// NeedRoot refuses any other user on the running machine.
func NeedRoot(cmd *cobra.Command) error {
	if Live(cmd).Root == "/" && os.Geteuid() != 0 {
		return errors.New("this needs root; run it with sudo")
	}
	return nil
}

// NeedRunningMachine is for the commands that drive services.
func NeedRunningMachine(cmd *cobra.Command) error {
	if !Live(cmd).HasSystemd() {
		return errors.New("this machine was not booted with systemd, which runs a node's services")
	}
	return NeedRoot(cmd)
}

// WithMachine returns a context in which m stands in for the running machine.
func WithMachine(ctx context.Context, m *machine.Machine) context.Context {
	return context.WithValue(ctx, liveKey{}, m)
}

// DefaultTimeout is how long a wait for the node's health may go without progress.
const DefaultTimeout = 4 * time.Minute
