package rollout

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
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
	return runQuoting(ctx, l.m, machine.Command{Args: s.command(args), Stdin: stdin})
}

func (local) leave(context.Context) {}

// runQuoting fails with the program's stderr, and not with its command line.
func runQuoting(ctx context.Context, m *machine.Machine, command machine.Command) (string, error) {
	var said strings.Builder
	command.Stderr = &said
	output, err := m.Programs.Run(ctx, command)
	switch {
	case err == nil:
		return output, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case said.Len() > 0:
		return "", errors.New(strings.TrimSpace(said.String()))
	}
	return "", err
}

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
