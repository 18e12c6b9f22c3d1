// Package importflags turns the flags in old units, environment files and pod manifests into a spec's args.
package importflags

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/kubeenv"
)

// Input is one old file.
type Input struct {
	Name string
	Data []byte
}

// Options are the choices beyond the files.
type Options struct {
	// Component is the server that the files are for, where they do not say.
	Component string
	// Record, if set, also catches flags that the table of removed ones does not know.
	Record *flagcheck.Record
}

// Outcome is what became of a flag.
type Outcome string

// The outcomes.
const (
	Kept     Outcome = "kept"
	Replaced Outcome = "replaced"
	Dropped  Outcome = "dropped"
)

// Decision is the fate of one old flag.
type Decision struct {
	Component string  `json:"component"`
	File      string  `json:"file"`
	Flag      string  `json:"flag"`
	Outcome   Outcome `json:"outcome"`
	// Args is what stands for the flag in the spec, and KubeEnv what does in the node's kube-env.
	Args    []string `json:"args,omitempty"`
	KubeEnv string   `json:"kubeEnv,omitempty"`
	Why     string   `json:"why"`
}

// Result is today's form of the old files.
type Result struct {
	// Args is the spec's key of that name.
	Args      map[string][]string `json:"args"`
	Decisions []Decision          `json:"flags"`
	Warnings  []string            `json:"warnings,omitempty"`
}

// command is the words that one file gives to one server.
type command struct {
	file, component string
	words           []string
}

var (
	unitStart     = regexp.MustCompile(`(?m)^[ \t]*\[(Unit|Service)\][ \t]*$`)
	manifestStart = regexp.MustCompile(`(?m)(^[ \t]*|")(apiVersion|kind)"?[ \t]*:`)
)

// Import reads the files together, so that a unit gets the variables of the environment files.
// It opens no file that they name.
func Import(inputs []Input, options Options) (*Result, error) {
	result := &Result{Args: map[string][]string{}}
	services := services{fallback: options.Component}
	var commands []command
	for _, input := range inputs {
		text, err := kubeenv.Text(input.Data)
		switch {
		case err != nil:
		case unitStart.MatchString(text):
			err = services.addUnit(input.Name, text)
		case manifestStart.MatchString(text):
			var found []command
			found, err = result.podCommands(input.Name, text)
			commands = append(commands, found...)
		default:
			err = services.addEnvironment(input.Name, text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
	}
	found, err := services.commands(result)
	if err != nil {
		return nil, err
	}
	commands = append(commands, found...)
	for _, c := range component.Servers() {
		result.decideAll(c,
			slices.DeleteFunc(slices.Clone(commands), func(other command) bool { return other.component != c.Name }),
			options.Record)
	}
	if len(result.Decisions) == 0 {
		return nil, errors.New(strings.Join(append(result.Warnings,
			"found no flags; give a server's systemd unit, its file from /etc/default or /etc/sysconfig, "+
				"or its pod manifest"), "\n"))
	}
	result.compareNames()
	return result, nil
}

func (r *Result) warn(format string, a ...any) {
	if warning := fmt.Sprintf(format, a...); !slices.Contains(r.Warnings, warning) && len(r.Warnings) < 100 {
		r.Warnings = append(r.Warnings, warning)
	}
}

// compareNames points out the old fault that one HOSTNAME_OVERRIDE fixes.
func (r *Result) compareNames() {
	names := map[string]string{}
	for _, d := range r.Decisions {
		if name, ok := strings.CutPrefix(d.KubeEnv, "HOSTNAME_OVERRIDE: "); ok {
			names[d.Component] = name
		}
	}
	if kubelet, proxy := names[component.Kubelet], names[component.Proxy]; kubelet != "" && proxy != "" &&
		!strings.EqualFold(kubelet, proxy) {
		r.warn("the kubelet called the node %s and kube-proxy called it %s; "+
			"if these files are from one node, give HOSTNAME_OVERRIDE the kubelet's name", kubelet, proxy)
	}
}
