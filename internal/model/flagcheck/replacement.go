package flagcheck

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/flagdump"
)

// askTimeout ends a program that takes --help for a reason to start serving.
const askTimeout = 30 * time.Second

// Replace turns a built-in server's part of the record into that of the program which takes its
// place, and which command runs in the folder dir. An unmodified program can only be asked what a
// user could ask: its help, and what cobra would complete. One that names no flag has no record.
func (r *Record) Replace(ctx context.Context, name, dir string, command ...string) error {
	ask := func(args ...string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = dir, []string{}, time.Second
		// Programs differ in where they print their help, and in their exit status after it.
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || !cmd.ProcessState.Exited() || strings.Contains(string(out), "\ngoroutine 1 [") {
			first, _, _ := strings.Cut(string(out), "\n")
			return "", fmt.Errorf("programs: %s: `%[1]s %s` must print its flags and exit within %s, and did not: %w: %.200s",
				name, strings.Join(args, " "), askTimeout, err, first)
		}
		return string(out), nil
	}
	help, err := ask("--help")
	var completions string
	// The help of Kubernetes' servers leaves out the flags that a main function adds.
	if err == nil && strings.Contains(help, " help for ") {
		completions, err = ask("__complete", "--")
	}
	if r.Components[name] = replaced(r.Components[name], help, completions); len(r.Components[name].Flags) == 0 {
		delete(r.Components, name)
	}
	return err
}

var (
	// Text that describes a flag is indented further, or by a tab.
	helpFlag      = regexp.MustCompile(`(?m)^ {1,6}(?:-(\w), )?(--?)(\w[\w.-]*)`)
	completedFlag = regexp.MustCompile(`(?m)^--(\w[\w.-]*)`)
	helpGate      = regexp.MustCompile(`(\w+)=true\|false \((ALPHA|BETA|GA|DEPRECATED) - default=(true|false)\)`)
)

// replaced returns the flags that a program names, with what the built-in server knows of each. It
// keeps that server's hidden flags and its gates, which no help shows in full.
func replaced(builtIn flagdump.Component, help, completions string) flagdump.Component {
	flags, program := map[string]flagdump.Flag{}, flagdump.Component{GoFlags: builtIn.GoFlags, Gates: builtIn.Gates}
	add := func(name, shorthand string) {
		name = strings.ReplaceAll(name, "_", "-")
		flags[name] = flagdump.Flag{Name: name, Shorthand: shorthand, NameOnly: true}
	}
	for _, match := range completedFlag.FindAllStringSubmatch(completions, -1) {
		add(match[1], "")
	}
	for _, match := range helpFlag.FindAllStringSubmatch(help, -1) {
		add(match[3], match[1])
		program.GoFlags = program.GoFlags || (match[2] == "-" && len(match[3]) > 1)
	}
	if len(flags) == 0 {
		return flagdump.Component{}
	}
	for _, flag := range builtIn.Flags {
		if _, named := flags[flag.Name]; named || flag.Hidden || flag.Deprecated != "" {
			flags[flag.Name] = flag
		}
	}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		program.Flags = append(program.Flags, flags[name])
	}
	for _, match := range helpGate.FindAllStringSubmatch(help, -1) {
		if !slices.ContainsFunc(program.Gates, func(gate flagdump.Gate) bool { return gate.Name == match[1] }) {
			program.Gates = append(slices.Clip(program.Gates), flagdump.Gate{Name: match[1], Stage: match[2], Default: match[3] == "true"})
		}
	}
	slices.SortFunc(program.Gates, func(a, b flagdump.Gate) int { return strings.Compare(a.Name, b.Name) })
	return program
}
