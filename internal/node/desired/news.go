package desired

import (
	"context"
	"encoding/json"
	"fmt"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// ClusterNews returns a text that changes when the cluster has something new for a worker's plan: other settings,
// or a second API server. It is "" on any other node, and while the cluster does not answer.
func ClusterNews(ctx context.Context, m *machine.Machine) string {
	node, _ := state.ReadIfAny(m)
	profile := ProfileOf(node)
	if !profile.Worker {
		return ""
	}
	settings, _ := join.Settings(ctx, m, "", "")
	if settings == nil {
		return ""
	}
	text, _ := json.Marshal(settings) // They were decoded from text.
	return fmt.Sprint(string(text), profile.UsesBalancer || !profile.ByKubeadm && wantsBalancer(ctx, m, &kubeenv.Env{}))
}
