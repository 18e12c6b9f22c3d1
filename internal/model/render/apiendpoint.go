package render

import (
	"cmp"
	"net"
	"strconv"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// ListenPort returns the port of this node's own API server.
func (p *Plan) ListenPort() int { return listenPort(&p.Settings) }

func listenPort(s *kubeenv.Env) int { return cmp.Or(s.ListenPort, s.APIServerPort) }

// addAPIEndpoint keeps the built-ins on the host's network from depending on one control plane.
func (n *node) addAPIEndpoint(plan *Plan) error {
	s := &n.settings
	if s.Balancer != nil && (s.ControlPlane || s.Mode == kubeenv.Kubeadm) {
		plan.Warnings = append(plan.Warnings, "KUBE_BALANCER is not used: only a worker in pods or units mode has a balancer")
	}
	if s.ListenPort != 0 && !s.ControlPlane {
		plan.Warnings = append(plan.Warnings, "KUBE_APISERVER_PORT is not used on a worker; "+
			"put the port in KUBERNETES_MASTER_NAME, as host:port")
	}
	address := ""
	if own, runs := plan.Server(component.APIServer); runs {
		address = net.JoinHostPort(own.Health.Host, strconv.Itoa(own.Health.Port))
	} else if plan.Balanced {
		address = component.BalancerAddress
	}
	if address != "" && len(n.cluster.Builtins) > 0 {
		plan.add(File{Path: builtin.APIEndpointFile, Mode: 0o644, Data: []byte(address + "\n"), Kind: Watched},
			"The built-ins on the host's network reach the API here.")
	}
	return nil
}
