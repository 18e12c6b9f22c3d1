package desired

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

// Outdated says what has changed around the node since set-up last ran, and needs another run.
// What it cannot find out counts as unchanged.
func Outdated(ctx context.Context, m *machine.Machine) error {
	stored, _ := record.ReadSettings(m)
	env, _ := kubeenv.Read(m.Path(component.KubeEnvFile))
	if env == nil {
		return nil
	}
	if follows(m, env) && m.Exists(component.KubeletKubeconfig) {
		if now, _ := clusterSettings(ctx, m, env); now != nil && (stored == nil || !reflect.DeepEqual(*now, stored.Cluster)) {
			return errors.New("the cluster's settings have changed")
		}
	}
	if stored != nil && stored.Cluster.Has(builtin.DNS) && !strings.HasSuffix(m.Text(builtin.UpstreamFile), stored.Cluster.Upstream(resolversForPods(m, env))) {
		return errors.New("the host's resolvers have changed")
	}
	return nil
}
