package runtimeconfig

import (
	"context"
	"io/fs"
	"path"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const dropInDir = "/etc/systemd/system/"

// proxyFiles returns a unit's drop-in, and the file that it names. The values are not in the drop-in,
// since systemd shows those to every user.
func proxyFiles(unit string) []string {
	return []string{dropInDir + unit + ".d/hyperkube-proxy.conf", dropInDir + unit + ".d/hyperkube-proxy.env"}
}

var proxyModes = []fs.FileMode{0o644, 0o600}

var inQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")

// environmentText writes KEY=value pairs as systemd's EnvironmentFile reads them.
func environmentText(environment []string) (text string) {
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		text += name + `="` + inQuotes.Replace(value) + "\"\n"
	}
	return text
}

// planProxy returns the changes to our files that give the unit this environment.
func planProxy(s Seen, environment []string) (actions []machine.Action) {
	const header = "# Written by `hyperkube node configure` from kube-env's proxy.\n"
	files := proxyFiles(s.Unit.Name)
	texts := []string{header + "[Service]\nEnvironmentFile=-" + files[1] + "\n", header + environmentText(environment)}
	for i, file := range files {
		if len(environment) == 0 && s.proxy[file] != "" {
			actions = append(actions, machine.RemoveFile{Path: file})
		} else if len(environment) > 0 && s.proxy[file] != texts[i] {
			// systemd complains of a drop-in that others cannot read.
			actions = append(actions, machine.WriteFile{Path: file, Data: texts[i], Mode: proxyModes[i]})
		}
	}
	return actions
}

// Teardown returns what takes kube-env's proxy and mirrors from the runtime again. The edits to its own files stay.
func Teardown(ctx context.Context, m *machine.Machine) (actions []machine.Action) {
	if runtime, err := cri.Chosen(m); err == nil {
		// Planning no mirrors cannot fail, and an unreadable runtime has no files to remove.
		seen, _ := Observe(ctx, m, runtime)
		actions, _ = planMirrors(seen.containerd.hosts, nil)
	}
	mirrorProxy, _ := observeMirrorProxy(ctx, m) // Its files are enough to remove it.
	actions = append(actions, mirrorProxy.remove()...)
	for _, file := range m.Glob(dropInDir + "*.service.d/hyperkube-proxy.conf") {
		actions = append(actions, forgetProxy{strings.TrimSuffix(path.Base(path.Dir(file)), ".d")})
	}
	if state.RuntimeChangeFile.Exists(m) {
		actions = append(actions, machine.RemoveFile{Path: state.RuntimeChangeFile.Path})
	}
	return actions
}

type forgetProxy struct{ unit string }

func (a forgetProxy) String() string { return "take the proxy from " + a.unit }

func (a forgetProxy) Do(ctx context.Context, m *machine.Machine) error {
	files := proxyFiles(a.unit)
	actions := []machine.Action{machine.RemoveFile{Path: files[1]}, machine.Systemctl{Verb: "try-restart", Units: []string{a.unit}}}
	if a.unit == "docker.service" {
		// A restart would stop the containers that are not Kubernetes'.
		actions[1] = machine.Warning("Docker keeps the proxy until it is next restarted")
	}
	// The drop-in goes last, so that a reset that fails half-way finds it again.
	return m.Apply(ctx, append(actions, machine.RemoveFile{Path: files[0]}, machine.Systemctl{Verb: "daemon-reload"})...)
}
