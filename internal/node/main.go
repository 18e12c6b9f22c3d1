// Package node is the command line of `hyperkube node`. Of the node's packages, only this one reads
// the environment or the clock, or prints.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/bundledruntime"
)

// Main runs the command in os.Args[1:], and exits.
func Main() {
	// Every file is made with the mode that it is meant to have.
	syscall.Umask(0o022)
	// A host with no iptables or nft gets those of a bundled runtime. The name is valid, so this cannot fail.
	_ = os.Setenv("PATH", strings.TrimPrefix(os.Getenv("PATH")+":"+bundledruntime.ToolsPath, ":"))
	os.Exit(run(cliutil.Interruptible(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, arguments []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:         "node",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "hyperkube node"},
		Short:       "Turn this machine into a Kubernetes node, and keep it one",
		Example: "  hyperkube node install hyperkube-linux-amd64.tar.zst\n" +
			"  echo 'KUBERNETES_MASTER: true' >kube-env\n" +
			"  hyperkube node configure --env kube-env",
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		approveCommand(), checkCommand(), configureCommand(), installCommand(), loadImagesCommand(),
		kubeconfigCommand(), monitorCommand(), reportCommand(),
		networkCommand(), resetCommand(), rollbackCommand(), snapshotCommand(), statusCommand(), tokenCommand(),
	)
	root.AddCommand(rolloutCommand())
	root.AddCommand(featuresCommand())
	root.AddCommand(ctrCommand(), mirrorProxyCommand())
	root.AddCommand(removeCommand())
	root.AddCommand(agentCommand(), closeNetworkCommand(), balanceCommand())
	root.AddCommand(credentialCommand())
	root.AddCommand(backupCommand(), restoreCommand(), mountsCommand())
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

func notef(cmd *cobra.Command) machine.Notef {
	return func(format string, a ...any) { cmd.PrintErrln(fmt.Sprintf(format, a...)) }
}

// liveKey holds, in a test's context, the machine that stands in for the running one.
type liveKey struct{}

// live returns the machine that this program runs on.
func live(cmd *cobra.Command) *machine.Machine {
	if standIn, ok := cmd.Context().Value(liveKey{}).(*machine.Machine); ok {
		standIn.Notef = notef(cmd)
		return standIn
	}
	return host.Machine("/", notef(cmd))
}

// machineAt returns the running machine for "/", and otherwise the image that is mounted there.
func machineAt(cmd *cobra.Command, root string) *machine.Machine {
	if root == "/" {
		return live(cmd)
	}
	return host.Machine(root, notef(cmd))
}

func needRoot(cmd *cobra.Command) error {
	if live(cmd).Root == "/" && os.Geteuid() != 0 {
		return errors.New("this needs root; run it with sudo")
	}
	return nil
}

// needRunningMachine is for the commands that drive services.
func needRunningMachine(cmd *cobra.Command) error {
	if !live(cmd).HasSystemd() {
		return errors.New("this machine was not booted with systemd, which runs a node's services")
	}
	return needRoot(cmd)
}
