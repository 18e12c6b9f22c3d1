// Package node is the command line of `hyperkube node`. Of the node's packages, only this one reads
// the environment or the clock, or prints.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
)

// Main runs the command in os.Args[1:], and exits.
func Main() {
	// Every file is made with the mode that it is meant to have.
	syscall.Umask(0o022)
	os.Exit(run(cliutil.Interruptible(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, arguments []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:               "node",
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "hyperkube node"},
		Short:             "Turn this machine into a Kubernetes node, and keep it one",
		Example:           "  hyperkube node install hyperkube-linux-amd64.tar.zst\n  echo 'KUBERNETES_MASTER: true' >kube-env\n  hyperkube node configure --env kube-env",
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		checkCommand(), configureCommand(), installCommand(), loadImagesCommand(), monitorCommand(),
		networkCommand(), resetCommand(), rollbackCommand(), statusCommand(), tokenCommand(),
	)
	root.SetArgs(append([]string{}, arguments...))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(&lockedWriter{w: stderr})
	return cliutil.Run(ctx, root, nil)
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

// releaseInUse returns the release in use below root.
func releaseInUse(root string) (*installed.Slot, error) {
	machine, err := installed.Open(root)
	if err != nil {
		return nil, err
	}
	defer machine.Close()
	slot, err := machine.Current()
	if errors.Is(err, installed.ErrEmpty) {
		return nil, fmt.Errorf("%w under %s; run `hyperkube node install BUNDLE` first", err, root)
	}
	return slot, err
}
