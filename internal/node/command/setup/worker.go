package setup

import (
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/state"
)

// apiEndpoint returns the server that a worker's kubeconfigs name.
func (w *want) apiEndpoint() string {
	if w.Plan.Balanced {
		return balancer.URL
	}
	return w.apiServerURL()
}

func balancerServer() state.Server {
	const url = "http://" + component.BalancerHealth
	return state.Server{
		Name: component.Balancer, Unit: installtree.BalancerUnit,
		Live: url + balancer.LivePath, Ready: url + balancer.ReadyPath,
	}
}

// planJoined points a worker's kubeconfigs at its API endpoint, renews kube-proxy's, and puts back what is lost.
func planJoined(w *want, seen credentials) (actions []machine.Action, err error) {
	if seen.otherCluster {
		return nil, fmt.Errorf("the server at %s has another CA than the cluster that this node has joined; "+
			"correct KUBERNETES_MASTER_NAME, or to move the node there, run `hyperkube node reset` first", w.Plan.APIServer())
	}
	if ca, lost := seen.rebuilt[component.CAFile]; lost {
		actions = append(actions, machine.WriteFile{Path: component.CAFile, Data: ca, Mode: 0o644})
	}
	for _, path := range workerKubeconfigs {
		text := seen.texts[path]
		if path == component.ProxyKubeconfig {
			// Only a cluster that stores its settings gives a node's certificate kube-proxy's rights.
			if text, err = join.RenewProxy(text, seen.kubeletPair, w.Now); err == nil && w.Plan.KnowsCluster {
				text, err = join.MigrateProxy(text, seen.kubeletPair)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		write, err := join.Repoint(path, text, w.apiEndpoint())
		if err != nil {
			return nil, err
		}
		if write == nil && (text != seen.texts[path] || seen.rebuilt[path] != "") {
			write = []machine.Action{machine.WriteFile{Path: path, Data: text, Mode: 0o600}}
		}
		actions = append(actions, write...)
	}
	return actions, nil
}
