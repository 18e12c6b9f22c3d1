package reset

import (
	"context"
	"errors"
	"os"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

// seen is all that is observed for a reset.
type seen struct {
	Release *releaseinfo.Release
	// Node is the record, or as much of one as the kube-env gives.
	Node      state.Node
	Owned     state.Owned
	Generated []render.File
	Units     map[string]machine.Unit
	// Credentials are those to remove where set-up has listed none. Stored are the folders of etcd's data that exist.
	Credentials, Stored []string
	// Bundles are those that a rollout has left.
	Bundles []string
	KubeEnv bool
	// Teardown undoes what set-up did to the host, and BundledTeardown removes the release's own runtime.
	Teardown, BundledTeardown []machine.Action
}

// observe also works on a node whose set-up failed, or whose records are damaged.
func observe(ctx context.Context, m *machine.Machine, release *releaseinfo.Release) (s seen, err error) {
	s = seen{Release: release, KubeEnv: m.Exists(component.KubeEnvFile), Bundles: rolloutBundles(m)}
	s.Teardown = append(podnet.Teardown(ctx, m), runtimeconfig.Teardown(ctx, m)...)
	s.BundledTeardown = bundledruntime.Teardown(m)
	if s.Generated, err = render.Generated(m.Root); err != nil {
		return s, err
	}
	node, _ := state.ReadIfAny(m)
	if node == nil {
		node = fromKubeEnv(m, release)
	}
	s.Node = *node
	owned, ownedErr := state.ReadOwned(m)
	s.Owned = owned
	// A release that writes no owned.json writes node.json last, so its failed set-up has left only files.
	s.Owned.Unlisted = owned.Unlisted || ownedErr != nil || len(owned.Units) == 0 && len(owned.Files) == 0 && len(s.Generated) > 0
	s.Credentials = pki.Unlisted(m, node.ControlPlane, node.EtcdDataDir != "")
	s.Stored = []string{state.SnapshotDir}
	if node.EtcdDataDir != "" {
		s.Stored = append(s.Stored, etcd.Folders(node.EtcdDataDir)...)
	}
	s.Stored = slices.DeleteFunc(s.Stored, func(path string) bool { return !m.Exists(path) })
	s.Units, err = m.ShowUnits(ctx, state.Union(installtree.Units(release), s.Owned.Units...)...)
	return s, err
}

func fromKubeEnv(m *machine.Machine, release *releaseinfo.Release) *state.Node {
	env, err := release.KubeEnv.Read(m.Path(component.KubeEnvFile))
	if errors.Is(err, os.ErrNotExist) {
		// An earlier reset was cut short.
		env, err = release.KubeEnv.Read(m.Path(KeptKubeEnv))
	}
	if err != nil {
		return &state.Node{}
	}
	plan, err := render.Node(release, env, render.Host{})
	if err != nil {
		return &state.Node{}
	}
	node := desired.NewRecord(&plan.Settings)
	if env.ControlPlane && len(plan.Settings.EtcdServers) == 0 {
		node.EtcdDataDir = plan.Settings.EtcdDataDir
	}
	return node
}
