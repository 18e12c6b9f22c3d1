package setup

import (
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
)

// ForImage returns the changes that give the image at m.Root a node's files, and no secret. It knows
// nothing of the machine that the image will be, which finds its name and address at boot.
func ForImage(m *machine.Machine, request Request) (*render.Changes, error) {
	env, err := request.Slot.Release.KubeEnv.Parse(request.EnvName, request.EnvText)
	if err != nil {
		return nil, err
	}
	hasSecret := env.JoinToken != "" || env.HasProxyPassword()
	if env.HasProxyPassword() {
		env.HTTPProxy, env.HTTPSProxy = "", ""
	}
	plan, err := desired.Render(request.Slot, env, render.Host{})
	if err != nil {
		return nil, err
	}
	for _, warning := range plan.Warnings {
		m.Notef("warning: %s", warning)
	}
	changes, err := plan.Changes(m.Root)
	stored := m.Text(component.KubeEnvFile)
	switch {
	case err != nil || stored == string(request.EnvText):
	case hasSecret:
		m.Notef("warning: the kube-env holds a secret, so it stays out of the image; give it to each machine as %s", component.KubeEnvFile)
	default:
		if stored != "" {
			changes.Write = append(changes.Write, render.File{Path: component.KubeEnvFile + ".old", Mode: 0o600, Data: []byte(stored)})
		}
		changes.Write = append(changes.Write, render.File{Path: component.KubeEnvFile, Mode: 0o600, Data: request.EnvText})
	}
	return changes, err
}
