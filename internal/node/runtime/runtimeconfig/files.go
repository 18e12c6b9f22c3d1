package runtimeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
)

// defaultConfig is what containerd reads unless it is told otherwise. It need not exist.
const defaultConfig = "/etc/containerd/config.toml"

// emptyConfig stands for a defaultConfig that is missing.
const emptyConfig = "version = 2\n"

// file is one of containerd's configuration files.
type file struct {
	// Path is as containerd names it, and Target is where links lead from there.
	Path, Target, Text string
	// Mode is kept, as the file may hold a registry's password.
	Mode              fs.FileMode
	Missing, ReadOnly bool
	Modified          time.Time
	parsed            document
}

// readFiles returns a configuration and all that it imports, in the order in which containerd reads them.
func readFiles(m *machine.Machine, main string) (files []file, err error) {
	for pending := []string{main}; len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		if slices.ContainsFunc(files, func(f file) bool { return f.Path == name }) {
			continue
		}
		f, err := readFile(m, name)
		if err != nil {
			return nil, fmt.Errorf("containerd's configuration %s: %w; fix it", name, err)
		}
		files = append(files, f)
		imports, _ := f.parsed["imports"].([]any)
		for _, each := range imports {
			pattern := fmt.Sprint(each)
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(name), pattern)
			}
			if pattern = path.Clean(pattern); strings.Contains(pattern, "*") {
				pending = append(pending, m.Glob(pattern)...)
			} else {
				pending = append(pending, pattern)
			}
		}
	}
	return files, nil
}

func readFile(m *machine.Machine, name string) (file, error) {
	f := file{Path: name, Target: name, Mode: 0o644}
	switch info, err := os.Stat(m.Path(name)); {
	case errors.Is(err, fs.ErrNotExist) && name == defaultConfig:
		f.Missing, f.Text = true, emptyConfig
	case err != nil:
		return f, errors.Unwrap(err)
	default:
		data, err := m.ReadFile(name)
		if err != nil {
			return f, errors.Unwrap(err)
		}
		f.Text, f.Mode, f.Modified = string(data), info.Mode().Perm(), info.ModTime()
		if target, err := filepath.EvalSymlinks(m.Path(name)); err == nil {
			f.Target = path.Join("/", strings.TrimPrefix(target, m.Root))
		}
	}
	var err error
	f.ReadOnly = ReadOnly(m, f.Target)
	f.parsed, err = parse(f.Text)
	return f, err
}

// ReadOnly reports whether a path is, or would be, on a file system that is mounted read-only.
func ReadOnly(m *machine.Machine, name string) bool {
	return slices.Contains(strings.Split(m.MountOf(name).Options, ","), "ro")
}

var configFlag = regexp.MustCompile(`^--?(?:c|config)(?:=(.*))?$`)

// configIn returns the file that a command line of containerd's names, or "".
func configIn(args []string) (name string) {
	for i, arg := range args {
		if match := configFlag.FindStringSubmatch(arg); match != nil && match[1] != "" {
			name = match[1]
		} else if match != nil && i+1 < len(args) {
			name = args[i+1]
		}
	}
	return name
}

// invocation is a program, with the configuration that it reads.
type invocation struct{ program, config string }

// daemonInvocation returns how a process was started, or nothing if it is gone.
func daemonInvocation(m *machine.Machine, pid int) invocation {
	proc := fmt.Sprintf("/proc/%d/", pid)
	args := strings.Split(m.Text(proc+"cmdline"), "\x00")
	if args[0] == "" {
		return invocation{}
	}
	config := cmp.Or(configIn(args), defaultConfig)
	if !path.IsAbs(config) {
		dir, _ := os.Readlink(m.Path(proc + "cwd"))
		config = path.Join("/", dir, config)
	}
	return invocation{args[0], config}
}

var unitCommand = regexp.MustCompile(`argv\[\]=(.*?) ; `)

// unitInvocation returns how a unit will start containerd. Its config is "" where the unit names none,
// or does so in a way that only running it would show.
func unitInvocation(ctx context.Context, m *machine.Machine, unit string) invocation {
	shown, _ := m.Run(ctx, "systemctl", "show", "--property=ExecStart,Environment,EnvironmentFiles", unit)
	command := unitCommand.FindStringSubmatch(shown)
	if command == nil {
		return invocation{}
	}
	var assignments, fromFiles []string
	for line := range strings.Lines(shown) {
		if list, found := strings.CutPrefix(line, "Environment="); found {
			assignments = strings.Fields(list)
		} else if name, found := strings.CutPrefix(line, "EnvironmentFiles="); found {
			name, _, _ = strings.Cut(name, " (")
			fromFiles = append(fromFiles, strings.Split(m.Text(name), "\n")...)
		}
	}
	variables := map[string]string{}
	for _, each := range append(assignments, fromFiles...) {
		name, value, _ := strings.Cut(strings.TrimSpace(each), "=")
		variables[name] = strings.Trim(value, `"'`)
	}
	args := strings.Fields(os.Expand(command[1], func(name string) string { return variables[name] }))
	var found invocation
	if config := configIn(args); path.IsAbs(config) {
		found.config = config
	}
	if len(args) > 0 {
		found.program = args[0]
	}
	return found
}
