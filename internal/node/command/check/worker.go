package check

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/network/balancer"
)

func (s subject) isJoinedWorker() bool {
	return s.node != nil && !s.node.ControlPlane && s.Exists(component.ProxyKubeconfig)
}

func (s subject) apiServers(ctx context.Context) finding {
	if !s.isJoinedWorker() {
		return finding{}
	}
	if !balancer.InUse(s.Machine) {
		return preflight.Passed("only %s; `KUBE_BALANCER: true` has this worker find them all", s.node.APIServer)
	}
	servers, err := balancer.Ask(ctx, s.Machine)
	const look = "see `hyperkube node status` on the control planes"
	switch {
	case err != nil:
		return preflight.Failure(err.Error(), preflight.Configure+"; see `journalctl -u "+installtree.BalancerUnit+"`")
	case servers.Err() != nil:
		return preflight.Failure(servers.Err().Error(),
			look+"; if the cluster has moved, set KUBERNETES_MASTER_NAME and "+preflight.Configure)
	case slices.ContainsFunc(servers, func(each balancer.Server) bool { return each.Ready && each.Source == balancer.KubeEnv }):
		// Behind the operator's own balancer, the servers need not be in reach.
	case slices.ContainsFunc(servers, func(each balancer.Server) bool { return each.Problem != "" }):
		return preflight.Warning(servers.String(), look)
	}
	return preflight.Passed("%s", servers)
}

func (s subject) proxyRights(ctx context.Context) finding {
	if !s.isJoinedWorker() {
		return finding{}
	}
	if refusal := balancer.ProxyError(ctx, s.Machine); refusal != nil {
		return preflight.Failure(refusal.Error(), balancer.ProxyRemedy)
	}
	if join.ProxyIsOwn(s.Text(component.ProxyKubeconfig)) {
		return preflight.Passed("this node's own")
	}
	return preflight.Warning("by a token that other nodes may have too", "upgrade the control plane, then "+preflight.Configure)
}
