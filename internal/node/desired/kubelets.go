package desired

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Verification is whether this control plane's API server verifies kubelets, and whether it should.
type Verification struct {
	On, Wanted bool
	serving.Survey
}

// KubeletVerification wants it unless that would break `kubectl logs` and `exec` on some node. With the built-in
// metrics every kubelet must have a certificate, so nothing that joins later turns it off again.
func KubeletVerification(ctx context.Context, m *machine.Machine, cluster *builtin.Settings) (v Verification) {
	applied := state.ServerFlags(m, component.APIServer)
	v.On = applied.Has(render.VerifyKubeletsFlag)
	v.Wanted = v.On || len(applied) == 0
	metrics := cluster != nil && cluster.Has(builtin.Metrics)
	own, _ := state.ReadIfAny(m)
	if own == nil || v.On && metrics {
		return v
	}
	var nodes []corev1.Node
	if kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) (err error) {
		ctx, cancel := context.WithTimeout(ctx, join.Glance)
		defer cancel()
		nodes, err = admin.Nodes().All(ctx, metav1.ListOptions{})
		return err
	}) != nil {
		return v
	}
	v.Survey = serving.Look(ctx, m, nodes, own.Name, metrics)
	v.Wanted = len(v.Unsigned) == 0 && (v.On || len(v.Silent) == 0)
	return v
}

func kubelets(ctx context.Context, m *machine.Machine, env *kubeenv.Env, cluster *builtin.Settings) render.Kubelets {
	var config struct{ TLSCertFile string }
	for _, dropIn := range m.Glob(component.KubeletDropInDir + "/*.conf") {
		// A file that is not YAML stops the kubelet, which then says why.
		_ = yaml.Unmarshal([]byte(m.Text(dropIn)), &config)
	}
	return render.Kubelets{
		NoCAKey:        ProfileFor(env).ByKubeadm && m.Exists(component.CAFile) && !m.Exists(component.PKIDir+"/ca.key"),
		OwnCertificate: config.TLSCertFile != "",
		SkipVerify:     ProfileFor(env).OwnsPKI && !KubeletVerification(ctx, m, cluster).Wanted,
	}
}
