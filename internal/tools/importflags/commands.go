package importflags

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/manifest"
)

// serverNamed returns the server that a program or a file is named after, or "".
func serverNamed(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	name = strings.TrimSuffix(strings.TrimSuffix(name, "-wrapper"), "2")
	for _, c := range component.Servers() {
		if slices.Contains(c.Names(), strings.ToLower(name)) {
			return c.Name
		}
	}
	return ""
}

// shellOperator starts what follows a command in a script: a redirection, a pipe or another command.
var shellOperator = regexp.MustCompile(`^([0-9&]?[<>]|[|&;])`)

// serverCommand finds the server in a command line, behind hyperkube, a wrapper or `sh -c`, and
// returns the words that it gets. Where there is none, the name is empty.
func (r *Result) serverCommand(file string, argv []string, variables map[string]string) (name string, words []string) {
	for i, word := range argv {
		switch {
		case i >= 2 && strings.HasSuffix(argv[i-2], "sh") && flaglist.IsFlag(argv[i-1]) && strings.HasSuffix(argv[i-1], "c"):
			return r.scriptCommand(file, substitute(shellReference, word, variables))
		case flaglist.IsFlag(word) || i > 0 && flaglist.IsFlag(argv[i-1]) && !strings.Contains(argv[i-1], "=") && argv[i-1] != "--":
			// A wrapper's flag or its value, as in `docker run --name kubelet`.
		case serverNamed(word) != "" && !strings.ContainsAny(word, ":= ") && path.Ext(word) == "":
			return serverNamed(word), argv[i+1:]
		}
	}
	return "", nil
}

func (r *Result) scriptCommand(file, script string) (string, []string) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		argv, err := shellquote.Split(line)
		if err != nil || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for len(argv) > 0 {
			end := slices.IndexFunc(argv, func(word string) bool { return shellOperator.MatchString(word) || strings.HasSuffix(word, ";") })
			if end < 0 {
				end = len(argv)
			} else if last := strings.TrimSuffix(argv[end], ";"); last != "" && !shellOperator.MatchString(argv[end]) {
				argv = slices.Replace(argv, end, end+1, last, ";")
				end++
			}
			// The server is the command itself here: `mkdir /var/lib/kubelet` does not run it.
			for i, word := range argv[:end] {
				if name := serverNamed(word); name != "" && !strings.Contains(word, "=") {
					if end < len(argv) && strings.Contains(argv[end], ">") {
						r.warn("%s: the shell sent the output of %s to a file; for that, set images.%[2]s.logFile in the spec", file, name)
					}
					return name, argv[i+1 : end]
				}
				if !slices.Contains([]string{"exec", "env", "hyperkube"}, path.Base(word)) && !strings.Contains(word, "=") {
					break
				}
			}
			argv = argv[min(end+1, len(argv)):]
		}
	}
	return "", nil
}

var (
	shellReference = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}|\$[A-Za-z_]\w*`)
	podReference   = regexp.MustCompile(`\$\$|\$\([A-Za-z_][\w.-]*\)`)
)

// maxExpanded bounds a value in which variables that name each other could double at every step.
const maxExpanded = 256 << 10

// substitute replaces references to known variables, and leaves the others as they are.
func substitute(reference *regexp.Regexp, text string, variables map[string]string) string {
	size := len(text)
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, ok := variables[strings.Trim(match, "${}()")]
		if size += len(value); !ok || size > maxExpanded {
			return match
		}
		return value
	})
}

// podCommands returns the servers that a manifest's containers run, in a Pod or in a pod template.
func (r *Result) podCommands(file, text string) ([]command, error) {
	objects, err := manifest.Objects(text)
	if err != nil {
		return nil, fmt.Errorf("%w (if this is a Salt or Jinja template, give the file that it made on a node)", err)
	}
	var commands []command
	for _, object := range objects {
		type podSpec struct{ Containers []container }
		var parsed struct {
			Spec struct {
				podSpec
				Template struct{ Spec podSpec }
			}
		}
		if err := json.Unmarshal(object.JSON, &parsed); err != nil {
			return nil, fmt.Errorf("%s %s: %w", object.Kind, object.Name, err)
		}
		for _, c := range slices.Concat(parsed.Spec.Containers, parsed.Spec.Template.Spec.Containers) {
			if name, words := r.containerCommand(file, c); name != "" {
				commands = append(commands, command{file, name, words})
			} else {
				r.warn("%s: the container %s runs none of hyperkube's servers, and is skipped", file, c.Name)
			}
		}
	}
	return commands, nil
}

// container has only the fields whose form has never changed.
type container struct {
	Name, Image   string
	Command, Args []string
	Env           []corev1.EnvVar
}

func (r *Result) containerCommand(file string, c container) (string, []string) {
	variables := map[string]string{}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = variable.Value
		}
	}
	var argv []string
	for _, word := range slices.Concat(c.Command, c.Args) {
		argv = append(argv, substitute(podReference, word, variables))
	}
	name, words := r.serverCommand(file, argv, variables)
	if name == "" && len(c.Command) == 0 {
		// The image's entry point is the server.
		repository, _, _ := strings.Cut(path.Base(c.Image), ":")
		return serverNamed(repository), argv
	}
	return name, words
}

// flagWords returns a variable's words if it holds flags.
func flagWords(value string) []string {
	if words := unitfile.VariableWords(value); slices.ContainsFunc(words, flaglist.IsFlag) {
		return words
	}
	return nil
}
