package condition

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/network/balancer"
)

func probeAPIServers(ctx context.Context, s *Subject) Finding {
	if !s.Exists(component.ProxyKubeconfig) {
		return Finding{}
	}
	if !balancer.InUse(s.Machine) {
		return passed("only %s; `KUBE_BALANCER: true` has this worker find them all", s.Node.APIServer)
	}
	servers, err := balancer.Ask(ctx, s.Machine)
	const look = "see `hyperkube node status` on the control planes"
	switch {
	case err != nil:
		return failure(err.Error(), configure+"; see `journalctl -u "+installtree.BalancerUnit+"`")
	case servers.Err() != nil:
		return failure(servers.Err().Error(),
			look+"; if the cluster has moved, set KUBERNETES_MASTER_NAME and "+configure)
	case slices.ContainsFunc(servers, func(each balancer.Server) bool { return each.Ready && each.Source == balancer.KubeEnv }):
		// Behind the operator's own balancer, the servers need not be in reach.
	case slices.ContainsFunc(servers, func(each balancer.Server) bool { return each.Problem != "" }):
		return warning(servers.String(), look)
	}
	return passed("%s", servers)
}

func probeProxyRights(ctx context.Context, s *Subject) Finding {
	if !s.Exists(component.ProxyKubeconfig) {
		return Finding{}
	}
	if refusal := balancer.ProxyError(ctx, s.Machine); refusal != nil {
		return failure(refusal.Error(), balancer.ProxyRemedy)
	}
	if join.ProxyIsOwn(s.Text(component.ProxyKubeconfig)) {
		return passed("this node's own")
	}
	return warning("by a token that other nodes may have too", "upgrade the control plane, then "+configure)
}
