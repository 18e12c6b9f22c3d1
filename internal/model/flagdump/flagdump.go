// Package flagdump describes a running component's flags and feature gates.
//
// Every server's entry package imports it, so it imports nothing that they do not already have.
// Defaults and help texts are left out, since some depend on the host.
package flagdump

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Component is what one component accepts. Both lists are sorted by name.
type Component struct {
	// GoFlags says that the standard library parses the flags: one dash is as good as two, and an
	// underscore is not a dash.
	GoFlags bool   `json:"goFlags,omitempty"`
	Flags   []Flag `json:"flags"`
	Gates   []Gate `json:"gates"`
}

// Flag is one flag.
type Flag struct {
	Name      string `json:"name"`
	Shorthand string `json:"shorthand,omitempty"`
	// Type is pflag's name for it: bool, int32, duration, stringSlice.
	Type string `json:"type"`
	// Bare says that the flag can stand without a value, and so never takes the next word for one.
	Bare       bool   `json:"bare,omitempty"`
	Hidden     bool   `json:"hidden,omitempty"`
	Deprecated string `json:"deprecated,omitempty"`
	// NameOnly says that nothing is known of its value, as for a flag that a replacing program adds.
	NameOnly bool `json:"nameOnly,omitempty"`
}

// Gate is one feature gate.
type Gate struct {
	Name string `json:"name"`
	// Stage is ALPHA, BETA, GA or DEPRECATED.
	Stage   string `json:"stage"`
	Default bool   `json:"default"`
	Locked  bool   `json:"locked,omitempty"`
}

// Command is the part of a cobra command that holds its flags.
type Command interface {
	InitDefaultHelpFlag()
	Flags() *pflag.FlagSet
}

// FlagsOf returns the flags that a command would parse, with the global ones that cobra adds.
func FlagsOf(command Command) *pflag.FlagSet {
	command.InitDefaultHelpFlag()
	return command.Flags()
}

// Write prints a component's description as JSON. The gates are what GetAll returns: Kubernetes and
// etcd each have their own type for them, with the same fields.
func Write[Name ~string, Spec any](w io.Writer, goFlags bool, flags *pflag.FlagSet, gates map[Name]Spec) error {
	c := Component{GoFlags: goFlags}
	flags.VisitAll(func(f *pflag.Flag) {
		c.Flags = append(c.Flags, Flag{
			Name: strings.ReplaceAll(f.Name, "_", "-"), Shorthand: f.Shorthand, Type: f.Value.Type(),
			Bare: f.NoOptDefVal != "", Hidden: f.Hidden, Deprecated: f.Deprecated,
		})
	})
	encoded, err := json.Marshal(gates)
	if err != nil {
		return err
	}
	var specs map[string]struct {
		Default, LockToDefault bool
		PreRelease             string
	}
	if err := json.Unmarshal(encoded, &specs); err != nil {
		return err
	}
	for name, spec := range specs {
		if spec.PreRelease == "" {
			spec.PreRelease = "GA"
		}
		c.Gates = append(c.Gates, Gate{Name: name, Stage: spec.PreRelease, Default: spec.Default, Locked: spec.LockToDefault})
	}
	slices.SortFunc(c.Flags, func(a, b Flag) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(c.Gates, func(a, b Gate) int { return strings.Compare(a.Name, b.Name) })
	return json.NewEncoder(w).Encode(c)
}
