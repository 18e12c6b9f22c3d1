package upgrade

import (
	"context"
	"fmt"
	"os"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
)

// checkHostEarly refuses, before anything is installed, a machine that would run on the release's runtime and cannot.
// envFile is the kube-env that is to follow, or "".
func checkHostEarly(ctx context.Context, m *machine.Machine, bundled *releaseinfo.Runtime, envFile string) error {
	if bundled == nil || !m.HasSystemd() {
		return nil
	}
	runtime, err := cri.ChosenWith(m, true)
	if err != nil {
		return err
	}
	if envFile != "" {
		// A pipe can be read only once, which is left to configure, with this refusal.
		if info, err := os.Stat(envFile); err != nil || !info.Mode().IsRegular() {
			return err
		}
		env, err := kubeenv.Read(envFile)
		if err != nil {
			return err
		}
		if env.RuntimeEndpoint != "" {
			runtime = cri.At(env.RuntimeEndpoint)
		}
	}
	if !runtime.IsBundled() {
		return nil
	}
	if missing := bundledruntime.ObserveHost(ctx, m).Judge(bundled); missing != nil {
		return fmt.Errorf("nothing was installed: %w", missing)
	}
	return nil
}
