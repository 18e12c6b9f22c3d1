package fakenode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hyperpack/internal/node/machine"
)

// SystemContainers gives each pod one container. One that crashes has just done so again, and has left its log.
func (r runtime) SystemContainers(context.Context) (containers []machine.Container, err error) {
	defer r.enter()()
	for _, p := range r.pods {
		if p.Namespace != "kube-system" {
			continue
		}
		c := machine.Container{Name: p.name, Pod: p.Pod, Running: true, Started: p.started}
		if log, crashes := r.Crashes[p.name]; crashes {
			c.Running, c.Exited, c.ExitCode, c.Attempt = false, true, 1, int(r.now.Sub(p.started)/crashInterval)
			c.LogPath = fmt.Sprintf("/var/log/pods/kube-system_%s_uid/%s/0.log", p.Name, p.name)
			var text strings.Builder
			for line := range strings.Lines(log) {
				text.WriteString("2000-01-01T00:00:00Z stderr F " + line)
			}
			r.Write(c.LogPath, text.String())
		}
		c.ID = fmt.Sprintf("%s.%d", p.ID, c.Attempt)
		containers = append(containers, c)
	}
	return containers, r.answers()
}

// SandboxFault is the key in Crashes of the error with which no sandbox starts.
const SandboxFault = "sandbox"

func (r runtime) TrySandbox(_ context.Context, sandbox machine.Sandbox) error {
	defer r.enter()()
	if fault, broken := r.Crashes[SandboxFault]; broken {
		return errors.New(fault)
	}
	if !sandbox.HostNetwork && len(r.Glob("/etc/cni/net.d/*")) == 0 {
		return errors.New("failed to setup network for sandbox: cni plugin not initialized")
	}
	return r.answers()
}
