package setup

import (
	"context"
	"os"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

// storedEnv is the kube-env that every boot reads.
type storedEnv struct {
	exists, openToOthers bool
	text                 string
}

func observeKubeEnv(_ context.Context, m *machine.Machine, _ *want) (storedEnv, error) {
	data, readErr := kubeenv.ReadFile(m.Path(component.KubeEnvFile))
	info, statErr := os.Stat(m.Path(component.KubeEnvFile))
	exists := readErr == nil && statErr == nil
	return storedEnv{exists: exists, openToOthers: exists && info.Mode().Perm()&0o077 != 0, text: string(data)}, nil
}

// planKubeEnv makes the given kube-env the node's, and closes it to other users.
func planKubeEnv(w *want, stored storedEnv) ([]machine.Action, error) {
	write := machine.WriteFile{Path: component.KubeEnvFile, Data: string(w.EnvText), Mode: 0o600}
	switch {
	case !stored.exists:
		return []machine.Action{write}, nil
	case stored.text != write.Data:
		keep := machine.WriteFile{Path: write.Path + ".old", Data: stored.text, Mode: 0o600}
		return []machine.Action{machine.Note("keeping the old kube-env as " + keep.Path), keep, write}, nil
	case stored.openToOthers:
		return []machine.Action{machine.Step("close "+component.KubeEnvFile+" to other users", closeKubeEnv)}, nil
	}
	return nil, nil
}

func closeKubeEnv(_ context.Context, m *machine.Machine) error {
	// It may be on a read-only disk, such as a cloud's config drive.
	if err := os.Chmod(m.Path(component.KubeEnvFile), 0o600); err != nil {
		m.Notef("warning: %v", err)
	}
	return nil
}
