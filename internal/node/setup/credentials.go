package setup

import (
	"context"
	"errors"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/join"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/pki"
)

func (s *Setup) ensureCredentials(ctx context.Context) error {
	switch {
	case s.plan.Settings.Mode == kubeenv.Kubeadm:
		return nil
	case s.plan.Settings.ControlPlane:
		return pki.Ensure(ctx, s.kubeadm(), s.Now, s.Notef)
	}
	return s.ensureJoined(ctx)
}

func (s *Setup) ensureJoined(ctx context.Context) error {
	settings, server := &s.plan.Settings, "https://"+s.plan.APIServer()
	token, noToken := join.Parse(settings.JoinToken)
	if join.Joined(settings.NodeName, s.Now) {
		if noToken == nil && !token.SameCluster() {
			return errors.New("KUBE_JOIN_TOKEN is from another cluster than the one this node has joined; to move it there, run `hyperkube node reset` first")
		}
		return join.Repoint(server)
	}
	if noToken != nil {
		return errors.New("a worker needs KUBE_JOIN_TOKEN until it has joined; get one from `hyperkube node token` on the control-plane node")
	}
	if host.Exists(component.PKIDir + "/ca.key") {
		return errors.New("this machine holds a cluster's CA key, which joining would orphan; set KUBERNETES_MASTER to true, or run `hyperkube node reset` first")
	}
	s.Notef("joining %s with token %s", server, token.ID)
	credentials, err := join.Fetch(ctx, server, token, s.Timeout)
	if err != nil {
		return err
	}
	// Another run has just done this, and its kubelet is at work or already through.
	if credentials.Installed() || join.Joined(settings.NodeName, s.Now) {
		return nil
	}
	if err := host.Systemctl(ctx, "stop", component.Kubelet); err != nil {
		return err
	}
	return credentials.Install()
}

// writeKubeadmConfig writes what `kubeadm join` needs if there is a token, else what `kubeadm init` does.
func (s *Setup) writeKubeadmConfig() (err error) {
	var data []byte
	if token, noToken := join.Parse(s.plan.Settings.JoinToken); noToken == nil {
		if s.Env.APIServerHost == "" {
			return errors.New("KUBE_JOIN_TOKEN needs KUBERNETES_MASTER_NAME, the API server's host or host:port")
		}
		data, err = s.kubeadm().ForJoin(token.Bootstrap(), token.CAHash)
	} else {
		var warnings []string
		data, warnings, err = s.kubeadm().ForInit()
		for _, warning := range warnings {
			s.Notef("warning: %s", warning)
		}
	}
	if err == nil {
		_, err = host.WriteFile(kubeadm.ConfigFile, data, 0o600)
	}
	return err
}
