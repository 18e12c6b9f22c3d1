package podnet

import (
	"context"
	"errors"
	"fmt"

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

// Agent is what a node has of the agent's, and for it.
type Agent struct {
	Routing, Masquerading, Elsewhere bool
}

// ReadAgent looks.
func ReadAgent(m *machine.Machine) Agent {
	return Agent{m.Kernel.HasNetwork(machine.Routing), m.Kernel.HasNetwork(machine.Masquerading), m.Exists(elsewhereFile)}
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

type removeNetwork machine.NetworkPart

func (a removeNetwork) String() string { return "remove " + string(a) }

func (a removeNetwork) Do(_ context.Context, m *machine.Machine) error {
	return m.Kernel.RemoveNetwork(machine.NetworkPart(a))
}
