package desired

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/state"
)

// Outdated says what has changed around the node since set-up last ran, and needs another run.
// What it cannot find out counts as unchanged.
func Outdated(ctx context.Context, m *machine.Machine) error {
	stored, _ := state.ReadSettings(m)
	env, _ := kubeenv.Read(m.Path(component.KubeEnvFile))
	if env == nil {
		return nil
	}
	if follows(m, env) && m.Exists(component.KubeletKubeconfig) {
		if now, _ := clusterSettings(ctx, m, env); now != nil && (stored == nil || !reflect.DeepEqual(*now, stored.Cluster)) {
			return errors.New("the cluster's settings have changed")
		}
	}
	if !env.ControlPlane && join.ProxyIsDue(m) {
		return errors.New("the kubelet has renewed its certificate, and kube-proxy is yet to")
	}
	// An edit of kube-env waits for the operator.
	if env.Balancer == nil && m.Exists(component.ProxyKubeconfig) && !balancer.InUse(m) && wantsBalancer(ctx, m, env) {
		return errors.New("the cluster has several API servers now, and this worker knows of one")
	}
	if stored != nil && stored.Cluster.Has(builtin.DNS) &&
		!strings.HasSuffix(m.Text(builtin.UpstreamFile), stored.Cluster.Upstream(resolversForPods(m, env))) {
		return errors.New("the host's resolvers have changed")
	}
	return nil
}
