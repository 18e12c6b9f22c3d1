package condition

import (
	"context"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/state"
)

// probeServingCertificate judges this kubelet's serving certificate and, on a control plane, whether the API server verifies them all.
func probeServingCertificate(ctx context.Context, s *Subject) Finding {
	if s.Plan == nil {
		return Finding{}
	}
	flags := state.ServerFlags(s.Machine, component.Kubelet)
	// Other conditions say why there is no Node.
	node, err := s.registered()
	if err != nil || !render.RequestsCertificate(flags) {
		return Finding{}
	}
	if err := serving.CheckOwn(s.Machine, flags, node); err != nil {
		return failure(err.Error(), serving.Remedy)
	}
	if !s.Node.ControlPlane {
		return passed("from the cluster")
	}
	const unverified = "the API server does not verify kubelets"
	v := desired.KubeletVerification(ctx, s.Machine, &s.Plan.Cluster)
	switch {
	case len(v.Unsigned) > 0:
		return warning(unverified+", since the cluster has not signed that of "+strings.Join(v.Unsigned, ", "),
			"upgrade those nodes, or take a certificate of your own out of their kubelets' settings")
	case v.On:
		return passed("from the cluster; the API server verifies them")
	case len(v.Silent) > 0:
		return warning(unverified+", since it cannot tell which certificate is on "+strings.Join(v.Silent, ", "),
			"start those nodes, or run `hyperkube node remove NAME` for each that is gone")
	case s.Profile.ByKubeadm:
		return warning(unverified, "add `metrics` to KUBE_BUILTINS, then "+configure)
	}
	return warning(unverified+" yet", configure)
}
