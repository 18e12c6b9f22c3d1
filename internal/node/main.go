// Package node is the command line of `hyperkube node`. Of the node's packages, only this one reads
// the environment or the clock, or prints.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/host"
	"hyperpack/internal/node/slots"
	"hyperpack/internal/suggest"
)

// Main runs the command in os.Args[1:], and exits.
func Main() {
	// Every file is made with the mode that it is meant to have.
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// wrongUsage is a fault in the command line that only a command's own code can see.
type wrongUsage struct{ error }

func run(ctx context.Context, arguments []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:         "node",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "hyperkube node"},
		Short:       "Turn this machine into a Kubernetes node, and keep it one",
		Example:     "  hyperkube node install hyperkube-linux-amd64.tar.zst\n  echo 'KUBERNETES_MASTER: true' >kube-env\n  hyperkube node configure --env kube-env",
		Args:        cobra.ArbitraryArgs, RunE: needCommand,
		SilenceErrors: true, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.Flags().SetInterspersed(false)
	// Whatever fails before a command starts is wrong usage.
	started := false
	for _, cmd := range []*cobra.Command{
		checkCommand(), configureCommand(), installCommand(), loadImagesCommand(), monitorCommand(),
		networkCommand(), resetCommand(), rollbackCommand(), statusCommand(), tokenCommand(),
	} {
		cmd.PreRun = func(*cobra.Command, []string) { started = true }
		root.AddCommand(cmd)
	}
	root.SetArgs(append([]string{}, arguments...))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(&lockedWriter{w: stderr})
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	cmd.PrintErrf("%s: %v\n", cmd.CommandPath(), err)
	if started && !errors.As(err, &wrongUsage{}) {
		return 1
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

func needCommand(cmd *cobra.Command, arguments []string) error {
	var known []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			known = append(known, child.Name())
		}
	}
	if len(arguments) == 0 {
		return fmt.Errorf("name a command; %s", suggest.Hint("", known))
	}
	return fmt.Errorf("unknown command %q; %s", arguments[0], suggest.Hint(arguments[0], known))
}

// lockedWriter lets work that runs side by side report a line at a time.
type lockedWriter struct {
	mutex sync.Mutex
	w     io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.w.Write(p)
}

func notef(cmd *cobra.Command) host.Notef {
	return func(format string, a ...any) { cmd.PrintErrln(fmt.Sprintf(format, a...)) }
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

func printJSON(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func needRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("this needs root; run it with sudo")
	}
	return nil
}

// needRunningMachine is for the commands that drive services.
func needRunningMachine() error {
	if !host.HasSystemd() {
		return errors.New("this machine was not booted with systemd, which runs a node's services")
	}
	return needRoot()
}

// installed returns the release in use below root.
func installed(root string) (*slots.Slot, error) {
	machine, err := slots.Open(root)
	if err != nil {
		return nil, err
	}
	defer machine.Close()
	slot, err := machine.Current()
	if errors.Is(err, slots.ErrEmpty) {
		return nil, fmt.Errorf("%w under %s; run `hyperkube node install BUNDLE` first", err, root)
	}
	return slot, err
}
