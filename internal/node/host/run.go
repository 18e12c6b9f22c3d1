package host

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"hyperpack/internal/node/machine"
)

type programs struct{}

func (programs) Run(ctx context.Context, c machine.Command) (string, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, cmp.Or(c.Path, c.Args[0]))
	command.Args, command.Stdin, command.Stdout, command.Stderr = c.Args, c.Stdin, &stdout, &stderr
	command.Env = append(command.Environ(), c.Env...)
	if c.Stdout != nil {
		command.Stdout = c.Stdout
	}
	if c.Stderr != nil {
		command.Stderr = c.Stderr
	}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// A busy machine may need over a second just to read the last output.
	command.WaitDelay = 5 * time.Second
	err := command.Run()
	if err == nil {
		return stdout.String(), nil
	}
	name := strings.Join(c.Args[:min(len(c.Args), 5)], " ")
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s: %w", name, ctx.Err())
	}
	if said := strings.TrimSpace(stderr.String()); said != "" {
		return stdout.String(), fmt.Errorf("%s: %s (%w)", name, said, err)
	}
	return stdout.String(), fmt.Errorf("%s: %w", name, err)
}

func (programs) Has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
