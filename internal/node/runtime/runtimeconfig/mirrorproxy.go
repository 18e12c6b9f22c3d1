package runtimeconfig

import (
	"context"
	"slices"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/mirrorproxy"
)

const (
	mirrorSocket  = "hyperkube-mirror-proxy.socket"
	mirrorService = "hyperkube-mirror-proxy.service"
	// mirrorEnvFile may hold the password of kube-env's proxy.
	mirrorEnvFile = dropInDir + "hyperkube-mirror-proxy.env"
)

const mirrorSocketText = hostsHeader + `[Unit]
Description=Socket of hyperkube's proxy for registry mirrors

[Socket]
ListenStream=` + mirrorproxy.Address + `

[Install]
WantedBy=sockets.target
`

const mirrorServiceText = hostsHeader + `[Unit]
Description=hyperkube's proxy for registry mirrors, which keeps pull secrets from them
StartLimitIntervalSec=0

[Service]
EnvironmentFile=` + mirrorEnvFile + `
ExecStart=/` + installtree.Binary + ` node mirror-proxy
DynamicUser=yes
`

// mirrorProxyFiles lists the socket's file last: once it exists, the others have been written.
func mirrorProxyFiles(environment []string) []machine.WriteFile {
	return []machine.WriteFile{
		{Path: mirrorEnvFile, Data: hostsHeader + environmentText(environment), Mode: 0o600},
		{Path: dropInDir + mirrorService, Data: mirrorServiceText, Mode: 0o644},
		{Path: dropInDir + mirrorSocket, Data: mirrorSocketText, Mode: 0o644},
	}
}

// mirrorProxySeen is the proxy's files by path, and its socket.
type mirrorProxySeen struct {
	texts  map[string]string
	socket machine.Unit
}

func observeMirrorProxy(ctx context.Context, m *machine.Machine) (seen mirrorProxySeen, err error) {
	seen.texts = map[string]string{}
	for _, file := range mirrorProxyFiles(nil) {
		seen.texts[file.Path] = m.Text(file.Path)
	}
	if m.HasSystemd() && seen.texts[dropInDir+mirrorSocket] != "" {
		seen.socket, err = m.Units.Show(ctx, mirrorSocket)
	}
	return seen, err
}

// plan leaves the proxy listening if any of the mirrors needs it, and otherwise removes it.
func (s mirrorProxySeen) plan(mirrors []kubeenv.Mirror, environment []string) (actions []machine.Action) {
	var apis []string
	for _, mirror := range mirrors {
		if !mirror.GetsPullSecrets() {
			apis = append(apis, mirror.APIs()...)
		}
	}
	if len(apis) == 0 {
		return s.remove()
	}
	for _, file := range mirrorProxyFiles(slices.Concat(environment, []string{mirrorproxy.MirrorsVariable + "=" + strings.Join(apis, " ")})) {
		if s.texts[file.Path] != file.Data {
			actions = append(actions, file)
		}
	}
	if len(actions) == 0 && s.socket.Enabled && s.socket.Running() {
		return nil
	}
	return append(actions, machine.Systemctl{Verb: "daemon-reload"},
		// The next pull starts it with its new environment.
		machine.Systemctl{Verb: "stop", Units: []string{mirrorService}},
		machine.Systemctl{Verb: "enable", Flags: []string{"--now"}, Units: []string{mirrorSocket}})
}

func (s mirrorProxySeen) remove() (actions []machine.Action) {
	if s.texts[dropInDir+mirrorSocket] != "" {
		actions = append(actions, machine.Systemctl{Verb: "disable", Flags: []string{"--now"}, Units: []string{mirrorSocket}},
			machine.Systemctl{Verb: "stop", Units: []string{mirrorService}})
	}
	for _, file := range slices.Backward(mirrorProxyFiles(nil)) {
		if s.texts[file.Path] != "" {
			actions = append(actions, machine.RemoveFile{Path: file.Path})
		}
	}
	if len(actions) == 0 {
		return nil
	}
	return append(actions, machine.Systemctl{Verb: "daemon-reload"})
}
