package setup

import (
	"context"
	"path/filepath"
	"slices"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/images"
)

func observeBundled(ctx context.Context, m *machine.Machine, _ *want) (bundledruntime.Seen, error) {
	return bundledruntime.Observe(ctx, m)
}

// planBundled leaves the release's own runtime running, on a node that is to use it.
func planBundled(w *want, seen bundledruntime.Seen) ([]machine.Action, error) {
	platform := w.Slot.Platform()
	if platform.Runtime == nil {
		// A package or a system extension took it away. The one that is in place goes on, and preflight has said so.
		return nil, nil
	}
	actions, err := bundledruntime.Plan(seen, bundledruntime.Spec{
		Runtime: platform.Runtime, Archive: filepath.Join(w.Slot.Dir, bundled.ArchiveName),
		Sandbox: images.SandboxName(w.Slot.Release, platform), Cgroupfs: w.choosesCgroupfs(),
		Proxy: w.Plan.ProxyEnvironment(), Mirrors: w.Env.RegistryMirrors,
	})
	// A restart with none of our files to write is for an edit of the operator's, which only the operator applies.
	if w.kind == repair && slices.ContainsFunc(actions, isReload) && !slices.ContainsFunc(actions, isWrite) {
		return nil, err
	}
	return actions, err
}

func isReload(action machine.Action) bool {
	systemctl, is := action.(machine.Systemctl)
	return is && systemctl.Verb == "daemon-reload"
}

func isWrite(action machine.Action) bool {
	_, is := action.(machine.WriteFile)
	return is
}
