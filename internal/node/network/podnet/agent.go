package podnet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hyperpack/internal/node/machine"
)

// elsewhereFile tells the agent, which sees only the usual CNI folder, that the bridge's file is in another.
const elsewhereFile = "/var/lib/cni/hyperkube-bridge-is-elsewhere"

// Displaced says why this node's pods are not on the bridge, or is nil if they are. It reads only what the
// agent's pod has of the host.
func Displaced(m *machine.Machine) error {
	files, err := ReadFiles(m, "")
	switch {
	case m.Exists(elsewhereFile):
		return nil
	case err != nil:
		return err
	case files.Other() != "":
		return fmt.Errorf("this node's pods have another network, %s; take network and policy out of KUBE_BUILTINS", files.Other())
	case !files.HasBridge():
		return errors.New("this node's pods are not on the bridge: set-up has not finished, or KUBE_BRIDGE is false")
	}
	return nil
}

// Agent is the state that the agent, and set-up for the agent, leave on a node.
type Agent struct {
	Routing, Masquerading, Elsewhere bool
	// Bridge says that a pod has had the network since the machine booted.
	Bridge bool
}

// ReadAgent reads that state.
func ReadAgent(m *machine.Machine) Agent {
	return Agent{
		Routing: m.Kernel.HasNetwork(machine.Routing), Masquerading: m.Kernel.HasNetwork(machine.Masquerading),
		Elsewhere: m.Exists(elsewhereFile), Bridge: m.Exists("/sys/class/net/" + Device),
	}
}

// Admit returns what lets the agent work on a node with these files.
func (a Agent) Admit(files Files) []machine.Action {
	switch elsewhere := files.dir != ConfigDir; {
	case elsewhere == a.Elsewhere:
		return nil
	case elsewhere:
		return []machine.Action{machine.WriteFile{Path: elsewhereFile, Data: files.dir + "\n", Mode: 0o644}}
	}
	return []machine.Action{machine.RemoveFile{Path: elsewhereFile}}
}

// CloseNetwork returns what blocks pods until the agent has written its rules. Pods that run already are left alone.
func (a Agent) CloseNetwork() []machine.Action {
	if a.Routing || a.Bridge {
		return nil
	}
	return []machine.Action{machine.Step("block pods' traffic until the network's agent runs", func(_ context.Context, m *machine.Machine) error {
		// This only warns: a kernel that refuses it refuses the agent too, which then says why.
		if err := m.Kernel.CloseNetwork(Device); err != nil {
			m.Notef("warning: %v", err)
		}
		return nil
	})}
}

// CloseAtBoot does that on a node whose bridge relies on the agent.
func CloseAtBoot(ctx context.Context, m *machine.Machine) error {
	files, err := ReadNodeFiles(m)
	if err != nil || files.Other() != "" || !files.needsAgent() {
		return err
	}
	return m.Apply(ctx, ReadAgent(m).CloseNetwork()...)
}

// needsAgent reports whether the bridge's file is one of ConfigWithAgent.
func (f Files) needsAgent() bool {
	for _, text := range f.ours {
		return !strings.Contains(text, `"ipMasq"`)
	}
	return false
}

// Withdraw returns what an agent does by itself when it is turned off, unless it was not running then.
// Masquerading stays, since the pods that were started under the agent have no rule of their own.
func (a Agent) Withdraw() (actions []machine.Action) {
	if a.Elsewhere {
		actions = append(actions, machine.RemoveFile{Path: elsewhereFile})
	}
	if a.Routing {
		actions = append(actions, removeNetwork(machine.Routing))
	}
	return actions
}

func (a Agent) teardown() []machine.Action {
	if a.Masquerading {
		return append(a.Withdraw(), removeNetwork(machine.Masquerading))
	}
	return a.Withdraw()
}

func removeNetwork(part machine.NetworkPart) machine.Action {
	return machine.Step("remove "+string(part), func(_ context.Context, m *machine.Machine) error { return m.Kernel.RemoveNetwork(part) })
}
