package reset

import (
	"context"
	"os"
	"path"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

func removePods(ctx context.Context, m *machine.Machine) error {
	runtime, err := cri.Chosen(m)
	if err != nil || !m.Exists(runtime.Endpoint.Socket()) && !m.Exists(kubeletDir+"/pods") {
		return nil //nolint:nilerr // With no runtime, no pod ever ran here.
	}
	return runtime.RemoveEveryPod(ctx, m)
}

func keepKubeEnv(_ context.Context, m *machine.Machine) error {
	if err := os.Rename(m.Path(component.KubeEnvFile), m.Path(KeptKubeEnv)); err != nil {
		return err
	}
	// Or after a power cut the node would set itself up again, on what is left.
	return m.SyncDisk(component.ConfigDir)
}

func cleanProxyRules(ctx context.Context, m *machine.Machine) error {
	if _, err := m.RunComponent(ctx, nil, component.Proxy, "--cleanup"); err != nil {
		m.Notef("warning: some of kube-proxy's rules may stay until the next boot: %.300s", err)
	}
	return nil
}

type removeFolder string

func (a removeFolder) String() string { return "remove " + string(a) }

func (a removeFolder) Do(_ context.Context, m *machine.Machine) error {
	if err := os.RemoveAll(m.Path(string(a))); err != nil {
		return err
	}
	// Sync first, since the record that lists the folder is removed next.
	return m.SyncDisk(path.Dir(string(a)))
}
