package compile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

const buildTags = "selinux,notest,grpcnotrace"

// buildFlags are upstream's, but that the compiler makes no debug information, which the link would strip.
// Any other set would miss Go's build cache and compile everything again.
var buildFlags = []string{"-trimpath", "-tags=" + buildTags, "-buildvcs=false", "-gcflags=all=-dwarf=false"}

// goCommand runs the go command in one module, for one architecture.
type goCommand struct {
	dir string
	env []string
	// pinnedOnly stops it from taking the newest version of a module that nothing requires.
	pinnedOnly bool
}

func (c *Compiler) goCommand(dir, arch string, changes Changes) goCommand {
	// Where modules come from is the user's choice. What changes the bytes is not.
	gocmd := goCommand{dir: dir, env: c.Environ}.with(fixedSettings(arch, changes)...).with("GOTMPDIR=" + c.Cache.Scratch())
	if c.Offline {
		// What is on this machine was checked when it came, and the checksum database is on the network.
		return gocmd.with("GOPROXY=off", "GONOSUMDB=*")
	}
	return gocmd
}

func (g goCommand) with(settings ...string) goCommand {
	g.env = slices.Concat(g.env, settings)
	return g
}

// run returns the command's output. Each line of its stderr goes to expected, if there is one, and
// those that it does not accept make up the error.
func (g goCommand) run(ctx context.Context, expected func(line string) bool, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	var stdout bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout = g.dir, g.env, &stdout
	// The go command does not pass a signal on to its compilers, so the whole group is stopped.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("compiling needs the go command on PATH; " +
			"install Go, or pass --prebuilt with an earlier release's bin folder")
	} else if err != nil {
		return nil, err
	}
	const maxLines = 20
	var complaints []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		line := lines.Text()
		if (expected == nil || !expected(line)) && len(complaints) < maxLines {
			complaints = append(complaints, line)
		}
	}
	if err := cmd.Wait(); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		text := strings.Join(complaints, "\n")
		if strings.Contains(text, "GOPROXY=off") {
			text += "\nA Go module is not on this machine yet: build once without --offline."
		}
		return stdout.Bytes(), fmt.Errorf("go %s: %w\n%s", args[0], err, text)
	}
	return stdout.Bytes(), nil
}

func (g goCommand) toolchain(ctx context.Context) (string, error) {
	out, err := g.run(ctx, nil, "env", "GOVERSION")
	return toolchainName(strings.TrimSpace(string(out))), err
}

func (g goCommand) checkToolchain(ctx context.Context, locked string) error {
	toolchain, err := g.toolchain(ctx)
	if pinned := toolchainName(locked); err == nil && toolchain != pinned {
		return fmt.Errorf("the lock pins %s, but the go command is %s and would give other bytes; "+
			"set GOTOOLCHAIN=%[1]s, or run `hyperpack lock --update`", pinned, toolchain)
	}
	return err
}
