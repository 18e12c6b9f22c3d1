// Package node is the command line of `hyperkube node`. Its verbs are in the folder command.
package node

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/agent"
	"hyperpack/internal/node/command/approve"
	"hyperpack/internal/node/command/backup"
	"hyperpack/internal/node/command/balance"
	"hyperpack/internal/node/command/charts"
	"hyperpack/internal/node/command/check"
	"hyperpack/internal/node/command/credential"
	"hyperpack/internal/node/command/ctr"
	"hyperpack/internal/node/command/kubeconfig"
	"hyperpack/internal/node/command/loadimages"
	"hyperpack/internal/node/command/mirrorproxy"
	"hyperpack/internal/node/command/monitor"
	"hyperpack/internal/node/command/mounts"
	"hyperpack/internal/node/command/remove"
	"hyperpack/internal/node/command/report"
	"hyperpack/internal/node/command/reset"
	"hyperpack/internal/node/command/restore"
	"hyperpack/internal/node/command/rollout"
	"hyperpack/internal/node/command/rotate"
	"hyperpack/internal/node/command/setup"
	"hyperpack/internal/node/command/status"
	"hyperpack/internal/node/command/token"
	"hyperpack/internal/node/command/upgrade"
	"hyperpack/internal/node/command/volumes"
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
	// No verb imports another. One that needs another is given it here.
	root.AddCommand(
		agent.Command(),
		agent.CloseNetworkCommand(),
		approve.Command(),
		backup.Command(),
		balance.Command(),
		charts.Command(),
		check.Command(),
		credential.Command(),
		ctr.Command(),
		kubeconfig.Command(),
		loadimages.Command(),
		mirrorproxy.Command(),
		monitor.Command(),
		mounts.Command(),
		remove.Command(),
		report.Command(status.Read),
		reset.Command(),
		reset.UninstallCommand(),
		restore.Command(),
		rollout.Command(),
		rotate.Command(),
		setup.Command(),
		setup.NetworkCommand(),
		setup.ReconcileCommand(),
		status.Command(),
		token.Command(setup.ConfigureLocked),
		upgrade.ExportCommand(),
		upgrade.InstallCommand(setup.FillImage),
		upgrade.ListFeaturesCommand(),
		upgrade.RollbackCommand(),
		upgrade.SnapshotCommand(),
		volumes.Command(),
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
