package state

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
)

// ServerFlags returns the flags that a server starts with now, as a static pod or as a unit.
func ServerFlags(m *machine.Machine, name string) flaglist.List {
	c, _ := component.Find(name)
	var pod corev1.Pod
	if yaml.Unmarshal([]byte(m.Text(c.ManifestFile())), &pod) != nil || len(pod.Spec.Containers) == 0 {
		return UnitFlags(m, name, true)
	}
	return flagsIn(append(pod.Spec.Containers[0].Command, pod.Spec.Containers[0].Args...))
}

// UnitFlags returns the flags that a server's unit gets from the operator's files, or with ours from all its files.
func UnitFlags(m *machine.Machine, server string, ours bool) flaglist.List {
	c, _ := component.Find(server)
	files, variables := render.UnitEnvironment(c)
	values := map[string]string{}
	for _, file := range files {
		if ours || file != c.ArgsFile() {
			settings, _ := unitfile.ParseEnvironment(m.Text(file))
			for _, setting := range settings {
				values[setting.Key] = setting.Value
			}
		}
	}
	var words []string
	for _, name := range variables {
		words = append(words, unitfile.VariableWords(values[name])...)
	}
	return flagsIn(words)
}

// flagsIn skips the program's name, and go-runner's.
func flagsIn(words []string) flaglist.List {
	start := 0
	for i, word := range words {
		if !flaglist.IsFlag(word) && (i == 0 || strings.Contains(words[i-1], "=")) {
			start = i + 1
		}
	}
	flags, _ := flaglist.Parse(words[start:])
	return flags
}
