package flagcheck

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/flaglist"
)

// Problem is something wrong with one flag.
type Problem struct {
	// Warning marks a flag that still works.
	Warning bool
	// Message names the flag, and says what to do.
	Message string
}

func failure(format string, a ...any) []Problem {
	return []Problem{{Message: fmt.Sprintf(format, a...)}}
}

func warning(format string, a ...any) []Problem {
	return []Problem{{Warning: true, Message: fmt.Sprintf(format, a...)}}
}

// Report gathers the problems of several lists of flags.
type Report struct {
	Warnings []string
	errs     []error
}

// Check adds the problems of a component's flags, each prefixed with where the flags were written.
func (r *Report) Check(record *Record, where, name string, flags flaglist.List) {
	for _, flag := range flags {
		for _, problem := range record.Check(name, flag) {
			if problem.Warning {
				r.Warnings = append(r.Warnings, where+": "+problem.Message)
			} else {
				r.errs = append(r.errs, errors.New(where+": "+problem.Message))
			}
		}
	}
}

// Err returns every failure, one a line, or nil.
func (r *Report) Err() error { return errors.Join(r.errs...) }

// Check returns the problems of one flag of a component. A nil record, or one without the component,
// finds only what is wrong in every supported version.
func (r *Record) Check(name string, flag flaglist.Flag) []Problem {
	if flag.Name == "help" || flag.Name == "h" || flag.Name == "version" && flag.Value != "false" && !strings.HasPrefix(flag.Value, "v") {
		return failure("--%s makes %s print and exit instead of serving; remove it", flag.Name, name)
	}
	change, changed := ChangeOf(name, flag)
	if changed && !change.StillWorks {
		return failure("%s", change.Explain(flag))
	}
	if r == nil || len(r.Components[name].Flags) == 0 {
		if flag.Name == flaglist.FeatureGates {
			return checkGates(nil, flag.Value)
		}
		return nil
	}
	known := r.Components[name]
	described, flag, problems := r.find(name, flag)
	switch {
	case problems != nil:
		return problems
	case described.NameOnly:
	case described.Bare && len(flag.Words) > 1:
		return failure("--%s does not take the next word for its value; write --%[1]s=%s", flag.Name, flag.Value)
	case !described.Bare && !flag.HasValue:
		return failure("--%s needs a value; write --%[1]s=VALUE", flag.Name)
	case flag.HasValue:
		if want := wanted(described.Type, flag.Value); want != "" {
			return failure("--%s: %q is not %s", flag.Name, flag.Value, want)
		}
	}
	if flag.Name == flaglist.FeatureGates {
		problems = checkGates(known.Gates, flag.Value)
	}
	switch {
	case changed:
		problems = append(problems, warning("%s", change.Explain(flag))...)
	case described.Deprecated == "":
	case name == component.Kubelet && strings.Contains(described.Deprecated, "config file"):
		problems = append(problems, warning("--%s is deprecated; the same setting can go in a file in %s",
			flag.Name, component.KubeletDropInDir)...)
	default:
		problems = append(problems, warning("--%s is deprecated: %s", flag.Name, strings.TrimSpace(described.Deprecated))...)
	}
	return problems
}

// find returns a flag's description, and the flag as the component's parser would read it.
func (r *Record) find(name string, flag flaglist.Flag) (flagdump.Flag, flaglist.Flag, []Problem) {
	known := r.Components[name]
	written, _, _ := strings.Cut(flag.Words[0], "=")
	oneDash := !known.GoFlags && !strings.HasPrefix(written, "--")
	if i := slices.IndexFunc(known.Flags, func(f flagdump.Flag) bool { return f.Name == flag.Name }); i >= 0 {
		if oneDash && known.Flags[i].Shorthand != flag.Name || known.GoFlags && strings.Contains(written, "_") {
			return flagdump.Flag{}, flag, failure("%s does not read %s; write --%s", name, written, flag.Name)
		}
		return known.Flags[i], flag, nil
	}
	var names []string
	for _, f := range known.Flags {
		// A shorthand may have its value attached: -v2.
		if oneDash && !flag.HasValue && f.Shorthand == flag.Name[:1] {
			flag.Name, flag.Value, flag.HasValue = f.Name, flag.Name[1:], true
			return f, flag, nil
		}
		names = append(names, f.Name)
	}
	advice := fmt.Sprintf("see `hyperkube %s --help`", name)
	if owners := r.owners(flag.Name); len(owners) > 0 {
		advice = "it is a flag of " + strings.Join(owners, " and ")
	} else if nearest := suggest.Nearest(flag.Name, names); nearest != "" {
		advice = "did you mean --" + nearest + "?"
	}
	return flagdump.Flag{}, flag, failure("%s of Kubernetes %s has no flag --%s; %s", name, r.Kubernetes, flag.Name, advice)
}

func (r *Record) owners(flag string) []string {
	var owners []string
	for _, c := range component.Servers() {
		if slices.ContainsFunc(r.Components[c.Name].Flags, func(f flagdump.Flag) bool { return f.Name == flag }) {
			owners = append(owners, c.Name)
		}
	}
	return owners
}

// checkGates checks the value of --feature-gates; with no known gates, only its form.
func checkGates(known []flagdump.Gate, value string) []Problem {
	var problems []Problem
	for _, gate := range flaglist.Gates(value) {
		problems = append(problems, checkGate(known, gate)...)
	}
	return problems
}

func checkGate(known []flagdump.Gate, gate flaglist.Gate) []Problem {
	enabled, err := strconv.ParseBool(gate.Value)
	if err != nil {
		return failure("--feature-gates: %q is not true or false; write %s=true or %[2]s=false", gate.Value, cmp.Or(gate.Name, "NAME"))
	}
	if known == nil {
		return nil
	}
	var names []string
	for _, g := range known {
		names = append(names, g.Name)
		switch {
		case g.Name != gate.Name:
			continue
		case g.Locked && g.Default != enabled:
			return failure("--feature-gates: %s is locked to %t in this version; remove it", g.Name, g.Default)
		case g.Stage == "DEPRECATED" || g.Stage == "GA":
			return warning("--feature-gates: %s is %s, and a later version will refuse the gate; "+
				"remove it when you can", g.Name, strings.Replace(g.Stage, "DEPRECATED", "deprecated", 1))
		}
		return nil
	}
	advice := "a gate goes away some versions after its feature becomes standard, so remove it"
	if nearest := suggest.Nearest(gate.Name, names); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	return failure("--feature-gates: unknown feature gate %s; %s", gate.Name, advice)
}
