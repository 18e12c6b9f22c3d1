package setup

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// While an installer has a cluster's only API server stopped, all that set-up does before it starts the servers
// is outage. Most of that is looking, which the installer's dry run has done a moment before.

// CanHaveHeadStart reports whether the staged release's servers need nothing of the phases before theirs.
func (s *Setup) CanHaveHeadStart(ctx context.Context) bool {
	w := *s.want
	if w.DryRun = true; !w.Staged || w.Before == nil || !w.Before.RunsEtcd() || etcd.HasPeers(s.machine) {
		return false
	}
	for _, p := range hostPhases() {
		switch p.name {
		case serversPhase().name:
			return true
		case admitPhase().name:
			// The head start runs it too.
			continue
		case preflightPhase().name, snapshotPhase().name, settingsPhase().name:
			// The first changes nothing, the second is the installer's work, and the third is for the built-ins' pods.
			continue
		}
		actions, err := p.decide(ctx, s.machine, &w)
		if err != nil || slices.ContainsFunc(actions, isLeftByInstaller) {
			return false
		}
	}
	return false
}

func isLeftByInstaller(action machine.Action) bool {
	_, loads := action.(loadImages)
	return !loads && action.String() != ""
}

// HeadStart starts the servers, and returns when the API server answers. The whole run must follow.
func (s *Setup) HeadStart(ctx context.Context) error {
	return s.run(ctx, admitPhase(), newPhase("head start", observeServers, planHeadStart))
}

func planHeadStart(w *want, seen serversState) (actions []machine.Action, err error) {
	seen.reloaded, seen.interrupted = true, false
	// Beside the API server, its clients' pods would only take the processor from it. They are written anew afterwards.
	for _, file := range seen.changes.Write {
		server, runs := w.Node.Server(file.Component)
		row, _ := w.Slot.Release.Row(file.Component)
		if runs && isClientPod(server) && file.Path == row.ManifestFile() && len(podsOf(w.Node, seen.pods, server.Name)) == 0 {
			seen.unstarted = append(seen.unstarted, server.Name)
			actions = append(actions, machine.RemoveFile{Path: file.Path})
		}
	}
	start, err := planServers(w, seen)
	return slices.Concat(actions, start, []machine.Action{awaitServer{node: w.Node, name: component.APIServer, limit: w.Timeout}}), err
}

func isClientPod(server state.Server) bool {
	return server.Unit == "" && server.Name != component.Etcd && server.Name != component.APIServer
}
