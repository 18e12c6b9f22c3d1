package check

import (
	"context"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/runtime/health"
)

// kubelets judges this kubelet's serving certificate and, on a control plane, whether the API server verifies them all.
func (s subject) kubelets(ctx context.Context) finding {
	if s.Plan == nil || s.node == nil {
		return finding{}
	}
	row, _ := component.Find(component.Kubelet)
	flags := desired.Applied(s.Machine, row)
	// Other checks say why there is no Node.
	node, err := health.Registered(ctx, s.Machine, s.node.Name)
	if err != nil || !render.RequestsCertificate(flags) {
		return finding{}
	}
	if err := serving.CheckOwn(s.Machine, flags, node); err != nil {
		return preflight.Failure(err.Error(), serving.Remedy)
	}
	if !s.node.ControlPlane {
		return preflight.Passed("from the cluster")
	}
	const unverified = "the API server does not verify kubelets"
	v := desired.KubeletVerification(ctx, s.Machine, &s.Plan.Cluster)
	switch {
	case len(v.Unsigned) > 0:
		return preflight.Warning(unverified+", since the cluster has not signed that of "+strings.Join(v.Unsigned, ", "),
			"upgrade those nodes, or take a certificate of your own out of their kubelets' settings")
	case v.On:
		return preflight.Passed("from the cluster; the API server verifies them")
	case len(v.Silent) > 0:
		return preflight.Warning(unverified+", since it cannot tell which certificate is on "+strings.Join(v.Silent, ", "),
			"start those nodes, or run `hyperkube node remove NAME` for each that is gone")
	case s.node.Mode == kubeenv.Kubeadm:
		return preflight.Warning(unverified, "add `metrics` to KUBE_BUILTINS, then "+preflight.Configure)
	}
	return preflight.Warning(unverified+" yet", preflight.Configure)
}
