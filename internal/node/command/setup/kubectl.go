package setup

import (
	"context"
	"fmt"
	"os"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// rootsKubeconfig is root's to edit, so it is written once, and names the files that set-up renews.
const rootsKubeconfig = "/root/.kube/config"

type kubectlState struct{ hasKubeconfig, pairIsCurrent bool }

func observeKubectl(_ context.Context, m *machine.Machine, w *want) (kubectlState, error) {
	_, absent := os.Lstat(m.Path(rootsKubeconfig))
	pair, err := adminsPair(m)
	return kubectlState{absent == nil, err == nil && pair == m.Text(pki.AdminPair) && !w.willWrite(component.AdminKubeconfig)}, nil
}

func adminsPair(m *machine.Machine) (string, error) {
	admin, err := kube.DecodeKubeconfig([]byte(m.Text(component.AdminKubeconfig)))
	return string(admin.Cert) + string(admin.Key), err
}

// planKubectl lets root's kubectl on a control plane work with no flag.
func planKubectl(w *want, seen kubectlState) (actions []machine.Action, err error) {
	if !seen.pairIsCurrent {
		actions = owningTheirFiles([]machine.Action{machine.Writing(copyAdminPair, pki.AdminPair)})
	}
	if !seen.hasKubeconfig {
		actions = append(actions, writeRootsKubeconfig{w.Plan.ListenPort()})
	}
	return actions, nil
}

func copyAdminPair(_ context.Context, m *machine.Machine) error {
	pair, err := adminsPair(m)
	if err != nil {
		m.Notef("warning: %s: %v", component.AdminKubeconfig, err)
		return nil
	}
	_, err = m.WriteFile(pki.AdminPair, []byte(pair), 0o600)
	return err
}

type writeRootsKubeconfig struct{ port int }

func (writeRootsKubeconfig) optional() {}

func (writeRootsKubeconfig) String() string { return "write " + rootsKubeconfig }

func (a writeRootsKubeconfig) Do(_ context.Context, m *machine.Machine) error {
	text := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: hyperkube
clusters: [{name: hyperkube, cluster: {server: "https://127.0.0.1:%d", certificate-authority: %s}}]
users: [{name: hyperkube, user: {client-certificate: %s, client-key: %[3]s}}]
contexts: [{name: hyperkube, context: {cluster: hyperkube, user: hyperkube}}]
`, a.port, component.CAFile, pki.AdminPair)
	// Some systems have a read-only home, which is no reason to fail.
	if _, err := m.WriteFile(rootsKubeconfig, []byte(text), 0o600); err != nil {
		m.Notef("warning: %v; give kubectl --kubeconfig=%s", err, component.AdminKubeconfig)
	}
	return nil
}
