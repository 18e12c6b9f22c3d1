package reset

import (
	"context"
	"os"
	"path"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

type removePods struct{}

func (removePods) String() string { return "remove every pod" }

func (removePods) Do(ctx context.Context, m *machine.Machine) error {
	runtime, err := cri.Chosen(m)
	if err != nil || !m.Exists(runtime.Endpoint.Socket()) && !m.Exists(kubeletDir+"/pods") {
		return nil //nolint:nilerr // With no runtime, no pod ever ran here.
	}
	return runtime.RemoveEveryPod(ctx, m)
}

type keepKubeEnv struct{}

func (keepKubeEnv) String() string { return "rename the kube-env to " + KeptKubeEnv }

func (keepKubeEnv) Do(_ context.Context, m *machine.Machine) error {
	if err := os.Rename(m.Path(component.KubeEnvFile), m.Path(KeptKubeEnv)); err != nil {
		return err
	}
	// Or after a power cut the node would set itself up again, on what is left.
	return m.SyncDisk(component.ConfigDir)
}

type cleanProxyRules struct{}

func (cleanProxyRules) String() string { return "remove kube-proxy's rules" }

func (cleanProxyRules) Do(ctx context.Context, m *machine.Machine) error {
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

type forget struct{}

func (forget) String() string { return "remove set-up's records" }

func (forget) Do(_ context.Context, m *machine.Machine) error { return state.Forget(m) }
