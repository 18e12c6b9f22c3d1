package desired

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Verification is whether this control plane's API server verifies kubelets, and whether it should.
type Verification struct {
	On, Wanted bool
	serving.Survey
	// controlPlanes holds the names of all, if the cluster was asked.
	controlPlanes []string
}

// KubeletVerification wants it unless that would break `kubectl logs` and `exec` on some node. With the built-in
// metrics every kubelet must have a certificate, so nothing that joins later turns it off again.
func KubeletVerification(ctx context.Context, m *machine.Machine, cluster *builtin.Settings) (v Verification) {
	applied := Applied(m, row(component.APIServer))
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
		nodes, _, err = kube.List[corev1.Node](ctx, admin, "/api/v1/nodes?")
		return err
	}) != nil {
		return v
	}
	for _, node := range nodes {
		if _, is := node.Labels[kube.ControlPlaneLabel]; is {
			v.controlPlanes = append(v.controlPlanes, node.Name)
		}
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

// verificationOutdated says why the API server is to start or stop verifying kubelets now.
func verificationOutdated(ctx context.Context, m *machine.Machine, env *kubeenv.Env, cluster *builtin.Settings) error {
	if !env.ControlPlane || env.Mode == kubeenv.Kubeadm || !render.RequestsCertificate(Applied(m, row(component.Kubelet))) {
		return nil
	}
	v := KubeletVerification(ctx, m, cluster)
	own, _ := state.ReadIfAny(m)
	if v.On == v.Wanted || own == nil || !hasTurn(own.Name, v.controlPlanes, m.Clock.Now()) || operatorVerifies(m, env) {
		return nil
	}
	if v.On {
		return errors.New("the API server cannot verify the kubelet of " + strings.Join(v.Unsigned, ", "))
	}
	// A restart of the API server would interrupt a rollout.
	if kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return admin.Get(ctx, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/hyperkube-rollout", &struct{}{})
	}) == nil {
		return nil
	}
	return errors.New("every kubelet has a serving certificate now, which the API server can verify")
}

// hasTurn gives the control planes a minute each, so that their API servers do not restart together.
func hasTurn(name string, all []string, now time.Time) bool {
	i := slices.Index(all, name)
	return i < 0 || now.Unix()/60%int64(len(all)) == int64(i)
}

// operatorVerifies reports whether the flag is left to the operator, so that set-up would not change it.
func operatorVerifies(m *machine.Machine, env *kubeenv.Env) bool {
	slot, err := installed.InUse(m)
	return err != nil || render.SignsWithOtherCA(Applied(m, row(component.ControllerManager))) ||
		env.Args[component.APIServer].Has(render.VerifyKubeletsFlag) ||
		flagsIn(slot.Release.Args[component.APIServer]).Has(render.VerifyKubeletsFlag) ||
		env.Mode == kubeenv.Units && unitFlags(m, row(component.APIServer), false).Has(render.VerifyKubeletsFlag)
}
