package rollout

import (
	"context"
	"io"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/remote"
)

// script is a few lines for a node's shell. They need only systemd and coreutils, so that a node of any
// release can run them. All that varies is in their arguments.
type script struct{ name, text string }

func (s script) command(args []string) []string {
	return append([]string{"/bin/sh", "-ec", s.text, s.name}, args...)
}

// host runs scripts on one node, as root.
type host interface {
	run(ctx context.Context, stdin io.Reader, s script, args ...string) (string, error)
	// leave removes what it took to reach the node.
	leave(context.Context)
}

// local is the node that rolls out.
type local struct{ m *machine.Machine }

func (l local) run(ctx context.Context, stdin io.Reader, s script, args ...string) (string, error) {
	return remote.RunQuoting(ctx, l.m, machine.Command{Args: s.command(args), Stdin: stdin})
}

func (local) leave(context.Context) {}

// other is another node.
type other struct{ pod *remote.Pod }

func (o other) run(ctx context.Context, stdin io.Reader, s script, args ...string) (string, error) {
	return o.pod.Run(ctx, machine.Command{Args: s.command(args), Stdin: stdin})
}

func (o other) leave(ctx context.Context) { o.pod.Leave(ctx) }

// retry repeats a short script while a node's kubelet or the API server restarts.
func retry(
	ctx context.Context, m *machine.Machine, limit time.Duration, try func(context.Context) (string, error),
) (output string, err error) {
	// A busy node may take longer to start a process in a pod than Poll allows a try.
	const tryLimit = 30 * time.Second
	err = m.Poll(ctx, limit, func(context.Context) (err error) {
		limited, cancel := context.WithTimeout(ctx, tryLimit)
		defer cancel()
		if output, err = try(limited); err != nil {
			_ = m.Clock.Sleep(ctx, time.Second) // Poll sees the end of the context too.
		}
		return err
	})
	return output, err
}
