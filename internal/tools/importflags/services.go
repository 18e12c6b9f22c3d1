package importflags

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/model/component"
)

// services gathers units, drop-ins and environment files, which only make sense together.
type services struct {
	fallback  string
	units     []unit
	variables []variable
}

type unit struct {
	file        string
	environment []variable
	// start is the last ExecStart=, not yet expanded.
	start []string
	// An empty ExecStart= or Environment= forgets what earlier files set.
	resetsStart, resetsEnvironment bool
}

// order is systemd's, in whichever order the files were given: the unit, then its drop-ins by name.
func (u unit) order() string {
	if path.Ext(u.file) == ".service" {
		return ""
	}
	return filepath.Base(u.file)
}

// variable is one assignment. Its component is empty in a file that all servers read.
type variable struct{ file, component, name, value string }

// prefixes are how distributions and cluster scripts named a server's variables.
var prefixes = [][2]string{
	{"KUBELET_", component.Kubelet}, {"KUBE_PROXY_", component.Proxy}, {"KUBEPROXY_", component.Proxy},
	{"KUBE_API", component.APIServer}, {"KUBE_CONTROLLER_MANAGER_", component.ControllerManager},
	{"KUBE_SCHEDULER_", component.Scheduler}, {"ETCD_", component.Etcd},
}

func (s *services) addEnvironment(file, text string) error {
	settings, err := unitfile.ParseEnvironment(text)
	for _, setting := range settings {
		// The file's name decides first: the API server's file once held KUBELET_PORT.
		owner := cmp.Or(serverNamed(filepath.Base(file)), s.fallback)
		for _, prefix := range prefixes {
			if owner == "" && strings.HasPrefix(setting.Key, prefix[0]) {
				owner = prefix[1]
			}
		}
		s.variables = append(s.variables, variable{file, owner, setting.Key, setting.Value})
	}
	return err
}

func (s *services) addUnit(file, text string) error {
	settings, err := unitfile.ParseUnit(text)
	u := unit{file: file}
	for _, setting := range settings {
		switch words := unitfile.Words(setting.Value); {
		case setting.Section != "Service":
		case setting.Key == "ExecStart" && len(words) == 0:
			u.start, u.resetsStart = nil, true
		case setting.Key == "ExecStart":
			u.start = withoutPrefixes(words)
		case setting.Key == "Environment" && len(words) == 0:
			u.environment, u.resetsEnvironment = nil, true
		case setting.Key == "Environment":
			for _, word := range words {
				name, value, _ := strings.Cut(word, "=")
				u.environment = append(u.environment, variable{file: file, name: name, value: value})
			}
		}
	}
	s.units = append(s.units, u)
	return err
}

// withoutPrefixes returns the same command without the marks, such as "-", that say how to run it.
func withoutPrefixes(words []string) []string {
	program := strings.TrimLeft(words[0], "-@:+!")
	marks := strings.TrimSuffix(words[0], program)
	words[0] = program
	if strings.Contains(marks, "@") && len(words) > 1 {
		// The second word is the name that the program runs under, by which a multicall binary chooses.
		if serverNamed(words[1]) != "" {
			program = words[1]
		}
		words = append([]string{program}, words[2:]...)
	}
	if strings.Contains(marks, ":") {
		// Variables are not expanded.
		for i, word := range words {
			words[i] = strings.ReplaceAll(word, "$", "$$")
		}
	}
	return words
}

// owner returns the server that a unit or a drop-in is for.
func (s *services) owner(u unit) (string, error) {
	run, _ := (&Result{}).serverCommand(u.file, u.start, nil)
	file := filepath.ToSlash(u.file)
	folder := ""
	if strings.HasSuffix(path.Dir(file), ".service.d") {
		folder = path.Dir(file)
	}
	if name := cmp.Or(run, serverNamed(file), serverNamed(folder), s.fallback); name != "" {
		return name, nil
	}
	return "", fmt.Errorf("%s: cannot tell which server this unit is for; name it with --component", u.file)
}

// commands returns what each server was started with.
func (s *services) commands(r *Result) ([]command, error) {
	units := map[string][]unit{}
	for _, u := range s.units {
		name, err := s.owner(u)
		if err != nil {
			return nil, err
		}
		units[name] = append(units[name], u)
	}
	var commands []command
	for _, c := range component.Servers() {
		if len(units[c.Name]) > 0 || slices.ContainsFunc(s.variables, func(v variable) bool { return v.component == c.Name }) {
			found, err := s.commandsOf(r, c.Name, units[c.Name])
			if err != nil {
				return nil, err
			}
			commands = append(commands, found...)
		}
	}
	for _, v := range s.variables {
		if len(commands) == 0 && v.component == "" && flagWords(v.value) != nil {
			return nil, fmt.Errorf("%s: cannot tell which server %s is for; "+
				"give the server's unit too, or name it with --component", v.file, v.name)
		}
	}
	return commands, nil
}

func (s *services) commandsOf(r *Result, name string, units []unit) ([]command, error) {
	// As in systemd, environment files win over Environment=. A server's own wins over the shared one.
	var variables []variable
	var started unit
	slices.SortStableFunc(units, func(a, b unit) int { return strings.Compare(a.order(), b.order()) })
	for _, u := range units {
		if u.resetsEnvironment {
			variables = nil
		}
		variables = append(variables, u.environment...)
		if u.start != nil || u.resetsStart {
			started = u
		}
	}
	for _, owner := range []string{"", name} {
		for _, v := range s.variables {
			if v.component == owner && (owner != "" || name != component.Etcd) {
				variables = append(variables, v)
			}
		}
	}
	values, last, budget := map[string]string{}, map[string]int{}, 4*maxExpanded
	for i, v := range variables {
		// Init scripts source these files, so one variable may build on another, or on itself.
		if _, set := values[v.name]; !set {
			values[v.name] = ""
		}
		v.value = substitute(shellReference, v.value, values)
		if budget -= len(v.value); budget < 0 {
			return nil, fmt.Errorf("%s: with %s, the variables expand to more than %d MiB; "+
				"look for one that repeats itself", v.file, v.name, 4*maxExpanded>>20)
		}
		values[v.name], last[v.name] = v.value, i
	}

	var commands []command
	used := map[string]bool{}
	if started.start != nil {
		budget = 4 * maxExpanded
		argv := unitfile.Expand(started.start, func(variable string) string {
			value, ok := values[variable]
			if used[variable] = true; !ok {
				r.warn("%s: $%s is not set in the files given; if it holds flags, give its environment file too", started.file, variable)
			}
			if budget -= len(value); budget < 0 || !ok && !slices.Contains(started.start, "$"+variable) {
				return "${" + variable + "}"
			}
			return value
		})
		run, words := r.serverCommand(started.file, argv, values)
		if run == "" {
			r.warn("%s: ExecStart does not run %s itself; give the file that holds its flags", started.file, name)
			started.start = nil
		}
		commands = append(commands, command{started.file, name, words})
	}
	for i, v := range variables {
		words := flagWords(values[v.name])
		if setting, ok := strings.CutPrefix(v.name, "ETCD_"); ok && name == component.Etcd && words == nil && values[v.name] != "" {
			// etcd reads each flag from a variable of the same name.
			words = []string{"--" + strings.ReplaceAll(strings.ToLower(setting), "_", "-") + "=" + values[v.name]}
		} else if started.start != nil {
			if words != nil && !used[v.name] && v.component == name {
				r.warn("%s: %s is skipped, since %s does not use it", v.file, v.name, started.file)
			}
			continue
		}
		if words != nil && last[v.name] == i {
			commands = append(commands, command{v.file, name, words})
		}
	}
	return commands, nil
}
