// Package host is how the node's commands act on the machine: programs, systemd units, files and locks.
package host

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Self is the running binary, even after an upgrade has replaced its file.
const Self = "/proc/self/exe"

// Command is a program to run. It dies with its context, and with this process.
type Command struct {
	// Path is the file to run, where that is not Args[0].
	Path  string
	Args  []string
	Stdin io.Reader
	// Stderr, if set, gets what would otherwise be the text of the error.
	Stderr io.Writer
}

// Run returns the program's stdout. Its error says what the program said.
func (c Command) Run(ctx context.Context) (string, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, cmp.Or(c.Path, c.Args[0]))
	command.Args, command.Stdin, command.Stdout, command.Stderr = c.Args, c.Stdin, &stdout, &stderr
	if c.Stderr != nil {
		command.Stderr = c.Stderr
	}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.WaitDelay = time.Second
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

// Run runs a program from PATH.
func Run(ctx context.Context, args ...string) (string, error) { return Command{Args: args}.Run(ctx) }

// Has reports whether a program is on PATH.
func Has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
